"""One rollback: sample a span from its start, vote, and go on from the winner."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence

from absa_engine.decoding import voting
from absa_engine.decoding.lane import Choice, Lane
from absa_engine.decoding.strategy import Decoding, Request
from absa_engine.decoding.voting import Candidate
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.reader import Field

# From a choice, a sample's number and a position to the rank of the token drawn.
Draw = Callable[[Choice, int, int], int]


class Rollback:
    def __init__(
        self, request: Request, first: Field, elements: Sequence[str], longest: int
    ) -> None:
        self._request, self._elements = request, elements
        self._tuple_index, self._start = first.tuple_index, first.start
        self._limit = min(request.lane.limit, first.start + longest)

    def run(self, samples: int, draw: Draw) -> Decoding:
        """Leaves the request at the span's end, or as it was if no sample wrote the span."""
        request = self._request
        request.rollbacks += 1
        candidates = yield from self._sample(samples, draw)
        if not candidates:
            return
        written = list(candidates.values())
        winners = voting.elect(written)
        values = [winner.values[index] for index, winner in enumerate(winners)]
        tokens = voting.splice(winners, self._start)
        if not self._reads_as(tokens, values):
            winners, values = [winners[0]] * len(winners), winners[0].values
            tokens = voting.splice(winners, self._start)

        # The first winner's lane already holds the K/V of as much as the others share with it.
        lane = next(lane for lane in candidates if candidates[lane] is winners[0])
        for other in [request.lane, *candidates]:
            if other is not lane:
                other.release()
        lane.limit, request.lane = request.lane.limit, lane
        lane.rewrite(self._start, tokens)
        lane.log_probs[self._start] = math.log(voting.support(values, written) / samples)

    def _sample(
        self, samples: int, draw: Draw
    ) -> Generator[list[Lane], None, dict[Lane, Candidate]]:
        """Samples travel in one lane for as long as they draw the same tokens."""
        root = self._request.lane.fork()
        root.limit = self._limit
        root.restore(self._start)
        candidates: dict[Lane, Candidate] = {}
        ready = [(root, list(range(samples)))]
        while ready:
            waiting = []
            while ready:
                lane, riders = ready.pop()
                tokens = lane.tokens
                fields = self._request.reader.fields(tokens)
                if span := self._whole_span(fields):
                    log_prob = sum(lane.log_probs[self._start : span[-1].end])
                    candidates[lane] = Candidate(tokens, span, len(riders), log_prob)
                elif lane.stopped or (fields and fields[-1].tuple_index > self._tuple_index):
                    lane.release()  # it never wrote the span, and so has no vote
                elif lane.choice is None:
                    waiting.append((lane, riders))
                else:
                    ready += self._branch(lane, lane.choice, riders, draw)
            if waiting:
                yield [lane for lane, _ in waiting]
            ready = waiting
        return dict(sorted(candidates.items(), key=lambda entry: entry[1].tokens))

    def _branch(
        self, lane: Lane, choice: Choice, riders: Sequence[int], draw: Draw
    ) -> list[tuple[Lane, list[int]]]:
        choice = merge_endings(choice, lane.position, self._request.reader.grammar)
        by_rank = defaultdict(list)
        for rider in riders:
            by_rank[draw(choice, rider, lane.position)].append(rider)
        lanes = [lane, *(lane.fork() for _ in range(len(by_rank) - 1))]
        for branch, rank in zip(lanes, by_rank, strict=True):
            branch.write(choice.tokens[rank], choice.log_probs[rank])
        return list(zip(lanes, by_rank.values(), strict=True))

    def _whole_span(self, fields: Sequence[Field]) -> list[Field]:
        span = [
            field
            for field in fields
            if field.tuple_index == self._tuple_index and field.element in self._elements
        ]
        whole = len(span) == len(self._elements) and span[-1].closed
        return span if whole and span[-1].end > self._start else []

    def _reads_as(self, tokens: Sequence[int], values: Sequence[str]) -> bool:
        """A mix can be too long, and where no space parts two elements their tokens can clash."""
        answer = [*self._request.lane.tokens[: self._start], *tokens]
        reader = self._request.reader
        if len(answer) > self._request.lane.limit or not reader.accepts(answer):
            return False
        return voting.values_of(self._whole_span(reader.fields(answer))) == values


def merge_endings(choice: Choice, position: int, grammar: Grammar) -> Choice:
    """Count stopping and beginning another tuple as one token, the likelier of the two.

    That choice can share a position with an element's: at the answer's start, and at the end of a
    term that ends its tuple. It says nothing about the element.
    """
    options = dict(zip(choice.tokens, choice.log_probs, strict=True))
    endings = [token for token in options if grammar.stops_or_goes_on(token, position)]
    if len(endings) < 2:
        return choice
    parts = [options.pop(token) for token in endings]
    total = parts[0] + math.log(sum(math.exp(part - parts[0]) for part in parts))
    entropy = choice.entropy - sum(math.exp(part) * (total - part) for part in parts)
    options[endings[0]] = total
    tokens = sorted(options, key=lambda token: -options[token])
    return Choice(tokens, [options[token] for token in tokens], entropy)
