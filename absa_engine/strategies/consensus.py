"""Consensus: rollback without sampling.

Where greedy decoding passes over a likely token, a branch takes that token and goes on to the end
of the tuple. A tuple's support is the sum of its exact probabilities wherever it was written.
Expected micro F1 is highest when the tuples above one level of support are kept. That level would
be half the best F1 if the probabilities were calibrated. Fine-tuned models are overconfident, so
it is set on dev data.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from absa_engine._native import Choice, Lane
from absa_engine.core.strategy import Context, Decoding, Needs, Strategy
from absa_engine.grammar.reader import Field, without_numbers
from absa_engine.schema import Prediction, SentimentTuple, opinion_key
from absa_engine.setting_checks import check_settings, number
from absa_engine.strategies.rollback_spans import longest_span
from absa_engine.strategies.tuple_vote import merged

SUPPORT = 0.45  # the best on Restaurant-ACOS's dev set


class _Branch(NamedTuple):
    lane: Lane
    whole_tuples: int  # before the one that it writes
    distinct_tuples: int  # of those


@dataclass(frozen=True)
class Consensus(Strategy[Prediction]):
    """Follow every way to write a tuple that has probability `branch`, and keep by `support`."""

    branch: float = 0.25
    support: float | None = None

    def __post_init__(self) -> None:
        support = self._least_support
        rules = {
            "branch": (number(self.branch)[0] and 0.02 <= self.branch <= 1, "from 0.02 to 1"),
            "support": (number(support)[0] and 0 <= support <= 1, "from 0 to 1"),
        }
        check_settings(self, rules)

    @property
    def _least_support(self) -> float:
        return SUPPORT if self.support is None else self.support

    @property
    def needs(self) -> Needs:
        return Needs(top_tokens=int(1 / self.branch))

    def answer_slots(self, prompt_length: int, limit: int) -> int:
        # A tuple's branches exclude one another, and those of two tuples are live at a time.
        return limit + 2 * int(1 / self.branch) * min(longest_span(prompt_length), limit)

    def decode(self, context: Context, lane: Lane) -> Decoding[Prediction]:
        live: list[_Branch] = []
        rivals: list[tuple[int, SentimentTuple]] = []
        branches = 0
        while live or not lane.stopped:
            may_go_on = not lane.stopped and len({branch.whole_tuples for branch in live}) < 2
            lanes = [lane] * may_go_on + [branch.lane for branch in live]
            ready = next((candidate for candidate in lanes if not candidate.needs_step), None)
            if ready is None or (choice := ready.choice) is None:
                yield lanes
                continue
            forks = self._extend(context, ready, choice)
            branches += len(forks)
            live += forks
            for branch in [b for b in live if b.lane is ready or b in forks]:
                if (
                    branch.lane.stopped
                    or len(_tuple_ends(context, branch.lane)) > branch.whole_tuples
                ):
                    live.remove(branch)
                    written = context.finish(branch.lane).tuples[branch.distinct_tuples :]
                    rivals += [(branch.distinct_tuples, rival) for rival in written[:1]]
        greedy = context.finish(lane)
        with context.trace.phase("vote"):
            supported = _add_up([*enumerate(greedy.tuples), *rivals])
        context.trace.rolled_back(context.text, supported)
        return replace(greedy, tuples=supported, rollbacks=branches).confident(self._least_support)

    def _extend(self, context: Context, lane: Lane, choice: Choice) -> list[_Branch]:
        """Write the likeliest token, and fork for each other one that is likely enough."""
        least = math.log(self.branch)
        best, *others = zip(choice.tokens, choice.log_probs, strict=True)
        forks = []
        if others and others[0][1] >= least and _may_branch(context, lane, best[0]):
            ends = _tuple_ends(context, lane)
            start = ends[-1].value_end if ends else context.reader.reasoning_length(lane.tokens)
            so_far = sum(_log_probs(context, lane)[start:])
            distinct = len(context.reader.prediction(lane.tokens, []).tuples)
            for token, log_prob in others:
                if so_far + log_prob >= least:
                    with context.trace.phase("restore"):
                        fork = lane.fork()
                    fork.is_resampling = True
                    fork.limit = min(
                        lane.limit, lane.position + longest_span(context.prompt_length)
                    )
                    context.write(fork, token, log_prob)
                    forks.append(_Branch(fork, len(ends), distinct))
        context.write(lane, *best)
        return forks


def _may_branch(context: Context, lane: Lane, token: int) -> bool:
    """Not within reasoning or a number: either branch would write the same opinion."""
    reader, tokens = context.reader, lane.tokens
    if reader.is_reasoning(tokens):
        return False
    fields = reader.fields([*tokens, token]) if reader.grammar.template.numbers else []
    return not any(f.is_number and f.start <= len(tokens) < f.choices_end for f in fields)


def _log_probs(context: Context, lane: Lane) -> list[float]:
    if not context.reader.grammar.template.numbers:
        return lane.log_probs
    return without_numbers(lane.log_probs, context.reader.fields(lane.tokens))


def _tuple_ends(context: Context, lane: Lane) -> list[Field]:
    return [field for field in context.reader.fields(lane.tokens) if field.ends_tuple]


def _add_up(written: Sequence[tuple[int, SentimentTuple]]) -> list[SentimentTuple]:
    """One tuple for each that is written, in the answer's order, with the sum as its confidence."""
    alike = defaultdict(list)
    for _, opinion in sorted(written, key=lambda entry: (entry[0], -entry[1].confidence)):
        alike[opinion_key(opinion)].append(opinion)
    return [
        merged([(t, t.confidence) for t in same], min(sum(t.confidence for t in same), 1.0))
        for same in alike.values()
    ]
