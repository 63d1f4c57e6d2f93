"""Paired rounds for any functions, where `absa-engine bench` has them for `extract`."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from absa_engine.benchmarking.rounds import Timed, take_turns, timed


def in_turns(
    contenders: Mapping[str, Callable[[Any], object]], inputs: Iterable[Any], calls: int = 1
) -> dict[str, list[float]]:
    """Each contender's seconds a call on each input but the first, which warms it up."""

    def turn(work: Callable[[Any], object], given: Any, run: int) -> Timed[None]:
        def repeatedly() -> None:
            for _ in range(calls):
                work(given)

        return timed(repeatedly)

    players = [partial(turn, work) for work in contenders.values()]
    _, *rounds = (take_turns(players, given, number) for number, given in enumerate(inputs, -1))
    return {
        name: [turns[index].seconds / calls for turns in rounds]
        for index, name in enumerate(contenders)
    }
