"""One rollback: sample a span from its start, vote, and go on from the winner."""

import math
from collections.abc import Sequence
from functools import partial

from absa_engine._native import Choice, Lane
from absa_engine.core.strategy import Context, Decoding
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.reader import Field
from absa_engine.strategies import span_vote
from absa_engine.strategies.rollback_spans import longest_span
from absa_engine.strategies.sampling import Votes, sample_lanes
from absa_engine.strategies.span_vote import Candidate, Election


class Rollback:
    def __init__(
        self, context: Context, lane: Lane, uncertain: Field, first: Field, elements: Sequence[str]
    ) -> None:
        self._context, self._greedy, self._elements = context, lane, elements
        self._uncertain = uncertain.element
        self._tuple_index, self._start = first.tuple_index, first.start
        self._limit = min(lane.limit, first.start + longest_span(context.prompt_length))

    def run(self, samples: int) -> Decoding[Lane]:
        """Returns a lane at the span's end, or the greedy one if no sample wrote the span."""
        context = self._context
        with context.trace.phase("restore"):
            root = self._greedy.fork()
            root.limit, root.is_resampling = self._limit, True
            root.restore(self._start)
        adjust = partial(merge_endings, grammar=context.reader.grammar)
        lanes = yield from sample_lanes(context, root, samples, self._is_done, adjust, self._to_run)
        with context.trace.phase("vote"):
            candidates, unfinished = self._candidates(lanes)
            winner, values = self._elect(candidates, samples) if candidates else (self._greedy, [])
        with context.trace.phase("restore"):
            for lane in [self._greedy, *lanes]:
                if lane is not winner:
                    lane.release()
        pool = list(candidates.values())
        where = self._tuple_index, self._uncertain, self._elements
        context.trace.rolled_back(context.text, Election(*where, pool, unfinished, values))
        return winner

    def _to_run(self, done: Votes, waiting: Votes) -> list[Lane]:
        """The lanes to step. One that carries most of the samples goes first, and alone.

        Once it has written the span, its values have won. The other lanes can then only raise the
        tuple's confidence, so they go on only if they may add a vote to its weakest value.
        """
        lanes, reader = done | waiting, self._context.reader
        leader = max(lanes, key=lanes.__getitem__)
        if 2 * lanes[leader] <= sum(lanes.values()) or not reader.constraint.spans:
            return list(waiting)
        if leader in waiting:
            return [leader]
        candidates, _ = self._candidates(done)
        if leader not in candidates:
            return list(waiting)
        winner = candidates[leader]
        agreeing = {lane: reader.may_come_to(lane.tokens, winner.fields) for lane in waiting}
        votes = span_vote.support(winner.values, list(candidates.values()))
        at_best = [
            count + sum(waiting[lane] for lane in waiting if agreeing[lane][index])
            for index, count in enumerate(votes)
        ]
        return list(waiting) if _weakest(at_best, winner) > _weakest(votes, winner) else []

    def _candidates(self, lanes: Votes) -> tuple[dict[Lane, Candidate], list[Candidate]]:
        """Those that hold the whole span, and the others.

        Where the model picks the order of the elements, all must have that of the first.
        """
        whole, unfinished, order = {}, [], list[str]()
        for lane, votes in lanes.items():
            span = self._span(self._context.reader.fields(lane.tokens))
            elements = [field.element for field in span]
            if self._is_whole(span) and elements == (order := order or elements):
                log_probs = lane.log_probs[self._start : span[-1].end]
                whole[lane] = Candidate(lane.tokens, span, votes, log_probs)
            else:
                unfinished.append(Candidate(lane.tokens, span, votes, ()))
        return whole, unfinished

    def _elect(self, candidates: dict[Lane, Candidate], samples: int) -> tuple[Lane, list[str]]:
        """Write the winning values in one of the lanes."""
        written = list(candidates.values())
        winners = span_vote.elect(written)
        values = [winner.values[index] for index, winner in enumerate(winners)]
        tokens = span_vote.splice(winners, self._start)
        if not self._reads_as(tokens, values):
            winners, values = [winners[0]] * len(winners), winners[0].values
            tokens = span_vote.splice(winners, self._start)
        # The first winner's lane already holds the K/V of as much as the others share with it.
        lane = next(lane for lane in candidates if candidates[lane] is winners[0])
        lane.limit, lane.is_resampling = self._greedy.limit, False
        lane.rewrite(self._start, tokens)
        share = _weakest(span_vote.support(values, written), winners[0]) / samples
        lane.set_log_prob(self._start, math.log(share))
        last, end = winners[-1].fields[-1], self._start + len(tokens)
        if last.ends_tuple and self._start < last.value_end < last.end:
            # The token that ends a tuple's last term is also the next tuple's choice to begin.
            lane.set_log_prob(end - 1, winners[-1].log_probs[-1])
        return lane, values

    def _is_done(self, lane: Lane) -> bool:
        reader, tokens = self._context.reader, lane.tokens
        if not reader.may_have_begun(tokens, self._tuple_index, self._elements[-1]):
            return False
        fields = reader.fields(tokens)
        left_the_tuple = bool(fields) and fields[-1].tuple_index > self._tuple_index
        return left_the_tuple or self._is_whole(self._span(fields))

    def _span(self, fields: Sequence[Field]) -> list[Field]:
        return [
            field
            for field in fields
            if field.tuple_index == self._tuple_index and field.element in self._elements
        ]

    def _is_whole(self, span: Sequence[Field]) -> bool:
        return len(span) == len(self._elements) and span[-1].closed and span[-1].end > self._start

    def _reads_as(self, tokens: Sequence[int], values: Sequence[str]) -> bool:
        """A mix can be too long, and where no space parts two elements their tokens can clash."""
        answer = [*self._greedy.tokens[: self._start], *tokens]
        reader = self._context.reader
        if len(answer) > self._greedy.limit or not reader.constraint.automaton.accepts(answer):
            return False
        span = self._span(reader.fields(answer))
        return self._is_whole(span) and [field.key for field in span] == values


def _weakest(votes: Sequence[int], candidate: Candidate) -> int:
    """The fewest votes for any of a span's values. Numbers are no part of a tuple's confidence."""
    counted = zip(votes, candidate.fields, strict=True)
    return min(count for count, field in counted if not field.is_number)


def merge_endings(choice: Choice, position: int, grammar: Grammar) -> Choice:
    """Count stopping and beginning another tuple as one token, the likelier of the two.

    That choice can share a position with an element's: at the answer's start, and at the end of a
    term that ends its tuple. It says nothing about the element.
    """
    options = zip(choice.tokens, choice.log_probs, strict=True)
    endings = {token: part for token, part in options if grammar.stops_or_goes_on(token, position)}
    if len(endings) < 2:
        return choice
    likeliest = next(iter(endings.items()))
    total = likeliest[1] + math.log(sum(math.exp(p - likeliest[1]) for p in endings.values()))
    entropy = choice.entropy - sum(math.exp(p) * (total - p) for p in endings.values())
    drawn = [likeliest if draw[0] in endings else draw for draw in choice.drawn]
    return Choice(choice.tokens, choice.log_probs, entropy, drawn)
