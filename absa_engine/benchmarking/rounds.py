"""Paired rounds: contenders take turns on the same call, so that a slow minute is shared by all.

A round is one call by each contender. A run is a round for each call that the texts are cut into.
"""

import gc
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Generic, NamedTuple, TypeVar

from tqdm.auto import tqdm

from absa_engine.backends.devices import synchronize
from absa_engine.benchmarking.ratios import ratio_of
from absa_engine.setting_checks import check_settings, number, whole_number

SECONDS = 180.0
WITHIN = 0.05
_LEAST_ROUNDS = 6  # with fewer, a tight interval is too often luck
_LEAST_SINGLES = 10

Input = TypeVar("Input")
Result = TypeVar("Result")


class Timed(NamedTuple, Generic[Result]):
    seconds: float
    result: Result


# Takes a call's input and the number of the run, and times itself.
Contender = Callable[[Input, int], Timed[Result]]


@dataclass(frozen=True)
class Budget:
    """Exactly `runs`, or else until each ratio is known `within` a share or `seconds` are spent."""

    runs: int | None = None
    seconds: float | None = None
    within: float = WITHIN

    def __post_init__(self) -> None:
        if self.runs is not None and self.seconds is not None:
            raise ValueError("Give either a number of runs or a budget of seconds.")
        rules = {
            "runs": whole_number(1 if self.runs is None else self.runs, 100_000),
            "seconds": (number(self.limit)[0] and self.limit > 0, "above 0"),
            "within": (number(self.within)[0] and 0 < self.within < 1, "a share, such as 0.05"),
        }
        check_settings(self, rules)

    @property
    def limit(self) -> float:
        return SECONDS if self.seconds is None else self.seconds


def timed(work: Callable[[], Result]) -> Timed[Result]:
    """It waits for the GPU, before and after."""
    synchronize()
    start = time.perf_counter()
    result = work()
    synchronize()
    return Timed(time.perf_counter() - start, result)


def take_turns(
    contenders: Sequence[Contender[Input, Result]], given: Input, number: int, run: int = 0
) -> list[Timed[Result]]:
    """The round of that number. An even one has a random order, and the next reverses it."""
    order = random.Random(number // 2).sample(range(len(contenders)), len(contenders))
    done = {index: contenders[index](given, run) for index in order[:: -1 if number % 2 else 1]}
    return [done[index] for index in sorted(done)]


def in_rounds(
    contenders: Sequence[Contender[Input, Result]],
    calls: Sequence[Input],
    budget: Budget,
    *,
    least_runs: int = 1,
    progress: bool = False,
) -> list[list[Timed[Result]]]:
    """Each contender's rounds. Only whole runs are made, so every text has the same weight."""
    gc.collect()  # or a full collection, overdue since loading, falls on one contender
    rounds: list[list[Timed[Result]]] = []
    start, total = time.perf_counter(), budget.runs and budget.runs * len(calls)
    with tqdm(total=total, unit="round", disable=not progress) as bar:
        for run in count():
            for given in calls:
                rounds.append(take_turns(contenders, given, len(rounds), run))
                bar.update()
            runs, spent = run + 1, time.perf_counter() - start
            if budget.runs is None:
                is_tight = runs >= least_runs and _is_tight(rounds, budget.within)
                if is_tight or spent + spent / runs > budget.limit:
                    break
            elif runs == budget.runs:
                break
    return list(map(list, zip(*rounds, strict=True)))


def singly(
    contenders: Sequence[Contender[Input, Result]], calls: Sequence[Input], seconds: float
) -> list[list[float]]:
    """Each contender's seconds on as many of the calls as fit the time."""
    take_turns(contenders, calls[0], 0)  # small calls have their own kernels to warm up
    deadline, rounds = time.perf_counter() + seconds, list[list[float]]()
    for given in calls:
        rounds.append([turn.seconds for turn in take_turns(contenders, given, len(rounds))])
        if len(rounds) >= _LEAST_SINGLES and time.perf_counter() > deadline:
            break
    return list(map(list, zip(*rounds, strict=True)))


def _is_tight(rounds: Sequence[Sequence[Timed[Result]]], within: float) -> bool:
    baseline, *others = zip(*([turn.seconds for turn in turns] for turns in rounds), strict=True)
    ratios = (ratio_of(seconds, baseline) for seconds in others)
    return len(rounds) >= _LEAST_ROUNDS and all(ratio.is_within(within) for ratio in ratios)
