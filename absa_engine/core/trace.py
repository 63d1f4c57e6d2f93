"""Where the loop reports what it is doing. This base class, the default, notes nothing."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from absa_engine._native import Lane
from absa_engine.backends.batch import Runs
from absa_engine.grammar.reader import Reader

_NOTHING = nullcontext()


class Trace:
    def phase(self, name: str, tokens: int = 0) -> AbstractContextManager[object]:
        """Phases nest. Time belongs to the innermost."""
        return _NOTHING

    def forward(self, lanes: Iterable[Lane], runs: Runs) -> AbstractContextManager[object]:
        """A decoder's forward, which prompts, answers and rollback candidates share."""
        return _NOTHING

    def rolled_back(self, text: str, outcome: Any) -> None:
        """`outcome` is one election of Hybrid's, or the tuples that Consensus has weighed."""

    def answered(self, reader: Reader, lane: Lane) -> None:
        """A lane is about to be read."""

    def ended(self, lane: Lane) -> None:
        """The request that began with this lane has left the loop."""


NO_TRACE = Trace()
