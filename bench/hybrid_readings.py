"""Other ways to read the hybrid sampling of Bao et al. (2025), where the paper leaves a choice."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple
from unittest.mock import patch

from absa_engine import Hybrid
from absa_engine._native import Choice
from absa_engine.benchmarking.strategy_table import AS_PUBLISHED
from absa_engine.grammar.grammar import Grammar
from absa_engine.strategies import hybrid, rollback, span_vote
from absa_engine.strategies.span_vote import Candidate

_merge_endings = rollback.merge_endings


class Reading(NamedTuple):
    strategy: Hybrid = AS_PUBLISHED
    change: AbstractContextManager[Any] = nullcontext()  # of the engine's code, while it runs
    constraint: str = "none"


def _commonest_sample(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Table 6 ticks whole samples, where section 3.4 votes on each element."""

    def standing(candidate: Candidate) -> tuple[int, float]:
        votes = sum(other.votes for other in candidates if other.values == candidate.values)
        return votes, sum(candidate.log_probs)

    return [max(candidates, key=standing)] * len(candidates[0].fields)


def _likeliest_sample(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Section 3.2 selects the most confident one."""
    return [max(candidates, key=lambda one: sum(one.log_probs))] * len(candidates[0].fields)


def _first_sample_is_greedy(choice: Choice, position: int, grammar: Grammar) -> Choice:
    choice = _merge_endings(choice, position, grammar)
    drawn = [(choice.tokens[0], choice.log_probs[0]), *choice.drawn[1:]]
    return Choice(choice.tokens, choice.log_probs, choice.entropy, drawn)


class _DoubtAboutEndingsCounts:
    """Whether another tuple follows may set off a rollback, and may be sampled."""

    def __enter__(self) -> None:
        for module in (hybrid, rollback):
            vars(module)["merge_endings"] = lambda choice, position, grammar: choice

    def __exit__(self, *_: object) -> None:
        for module in (hybrid, rollback):
            vars(module)["merge_endings"] = _merge_endings


READINGS = {
    "as published": Reading(),
    "entropy in bits": Reading(replace(AS_PUBLISHED, threshold=0.6 * math.log(2))),
    "entropy to base 10": Reading(replace(AS_PUBLISHED, threshold=0.6 * math.log(10))),
    "whole samples vote": Reading(change=patch.object(span_vote, "elect", _commonest_sample)),
    "the likeliest sample wins": Reading(
        change=patch.object(span_vote, "elect", _likeliest_sample)
    ),
    "the greedy span votes too": Reading(
        replace(AS_PUBLISHED, rollbacks=6),
        patch.object(rollback, "merge_endings", _first_sample_is_greedy),
    ),
    "doubt about ending counts": Reading(change=_DoubtAboutEndingsCounts()),
    "under our constraint": Reading(Hybrid(threshold=0.6), constraint="spans"),
}
