"""What the loop asks of a strategy, and what it gives one."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from absa_engine.decoding.lane import Lane
from absa_engine.grammar.reader import Reader

# A strategy yields the lanes whose next choice it needs, and goes on once they have it.
Decoding = Generator[list[Lane], None, None]


@dataclass
class Request:
    """One text being decoded. Its answer is what `lane` holds when the strategy returns."""

    text: str
    prompt_length: int
    seed: int
    reader: Reader
    lane: Lane
    rollbacks: int = 0


@runtime_checkable
class Strategy(Protocol):
    @property
    def top_tokens(self) -> int:
        """How many of the likeliest tokens each choice must list."""

    @property
    def whole_row_entropy(self) -> bool: ...

    def extra_slots(self, prompt_length: int, limit: int) -> int:
        """The most cache slots that a request needs beyond its prompt and one answer."""

    def decode(self, request: Request) -> Decoding: ...
