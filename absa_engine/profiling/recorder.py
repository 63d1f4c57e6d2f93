"""Traces that keep what the loop reports: time by phase, and for one run its votes and answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter
from typing import Any, NamedTuple

from absa_engine._native import Lane
from absa_engine.backends import devices
from absa_engine.benchmarking.counts import PROMPTS, Counts
from absa_engine.grammar.reader import Reader

PHASES = (
    "tokenise",
    "automaton",
    "schedule",
    PROMPTS,
    "decode",
    "select",
    "restore",
    "resample",
    "vote",
    "read",
)


class Event(NamedTuple):
    name: str
    start: float
    seconds: float
    tokens: Mapping[str, int]


class PhaseTimer(Counts):
    """A shared forward's time is divided in proportion to the tokens that each phase fed it."""

    def __init__(self) -> None:
        super().__init__()
        self.seconds = dict.fromkeys(PHASES, 0.0)
        self._inner_seconds = [0.0]  # for each open phase, of those within it

    @contextmanager
    def _entered(self, name: str, tokens: Mapping[str, int]) -> Iterator[None]:
        super()._entered(name, tokens)
        start = _now()
        self._inner_seconds.append(0.0)
        try:
            yield
        finally:
            self._left(Event(name, start, _now() - start, tokens))

    def _left(self, event: Event) -> None:
        exclusive = event.seconds - self._inner_seconds.pop()
        self._inner_seconds[-1] += event.seconds
        shares = event.tokens or {event.name: 1}
        for phase, share in shares.items():
            self.seconds[phase] += exclusive * share / sum(shares.values())


class Recorder(PhaseTimer):
    def __init__(self) -> None:
        super().__init__()
        self.events: list[Event] = []
        self.outcomes: dict[str, list[Any]] = defaultdict(list)  # by text
        self.answers: dict[str, tuple[Reader, Lane]] = {}  # likewise. A blank text has none.

    def rolled_back(self, text: str, outcome: Any) -> None:
        self.outcomes[text].append(outcome)

    def answered(self, reader: Reader, lane: Lane) -> None:
        self.answers[reader.constraint.terms.text] = reader, lane

    def _left(self, event: Event) -> None:
        super()._left(event)
        self.events.append(event)


def _now() -> float:
    devices.synchronize()
    return perf_counter()
