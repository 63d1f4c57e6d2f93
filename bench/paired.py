"""Timing in turns, so that a slow minute is shared by all contenders."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from absa_engine.backends.devices import synchronize

Input = TypeVar("Input")


def seconds_of(work: Callable[[], object], calls: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        work()
    synchronize()
    return (time.perf_counter() - start) / calls


def in_turns(
    contenders: Mapping[str, Callable[[Input], object]], inputs: Iterable[Input], calls: int = 1
) -> dict[str, list[float]]:
    """Each contender's seconds on each input but the first, which warms it up."""
    rounds = [
        {name: seconds_of(partial(work, given), calls) for name, work in contenders.items()}
        for given in inputs
    ]
    return {name: [seconds[name] for seconds in rounds[1:]] for name in contenders}
