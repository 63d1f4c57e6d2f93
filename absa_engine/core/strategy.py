"""What the loop asks of a strategy, and what it gives one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from absa_engine._native import NONE, Lane
from absa_engine.core.trace import Trace
from absa_engine.grammar.config import Config
from absa_engine.grammar.reader import Reader, by_tuple
from absa_engine.kernels import Sampler
from absa_engine.schema import Prediction

Result = TypeVar("Result")
# Yields the lanes whose next choice it needs, and goes on once a step has computed those.
Decoding = Generator[list[Lane], None, Result]

# Real labels repeat a tuple now and then: in public data sets, up to four times in one answer.
_REPEATS_IN_A_ROW = 4
_REPEATS_IN_ALL = 5
_FIRST_CHECK, _TOKENS_BETWEEN_CHECKS = 64, 16


class Needs(NamedTuple):
    """What each choice must hold, and how wide a request gets."""

    top_tokens: int = 1
    whole_row_entropy: bool = False
    sampler: Sampler | None = None
    samples: int = 0
    lanes: int = 1  # that go the whole way side by side
    keeps_logits: bool = False  # for free choices without a sampler


_ONE_TOKEN = Needs()


class Context(NamedTuple):
    """A strategy's view of its request. Writing through it halts an answer that repeats itself."""

    text: str
    prompt_length: int
    start_length: int  # an encoder-decoder's start tokens, with any that are forced; otherwise 1
    is_constrained: bool
    reader: Reader
    trace: Trace
    halts_repeats: bool  # under a constraint, unless a strategy says otherwise

    def write(self, lane: Lane, token: int, log_prob: float) -> None:
        check_at = _next_check(lane)
        lane.write(token, log_prob)
        if lane.position >= check_at:
            self._halt_if_repeating(lane)

    def write_likeliest(self, lane: Lane, most_entropy: float = math.inf) -> Decoding[int | None]:
        """Decode greedily to the end, or until a token with more entropy has been written.

        Returns that token's position.
        """
        while not lane.stopped:
            lane.follow(check_at := _next_check(lane), most_entropy)
            while lane.is_following:
                yield [lane]
            if lane.position >= check_at:
                self._halt_if_repeating(lane)
            if lane.uncertain_at != NONE:
                return lane.uncertain_at
        return None

    def finish(self, lane: Lane) -> Prediction:
        """Read a lane's answer, and give its slots back."""
        self.trace.answered(self.reader, lane)
        with self.trace.phase("read"):
            lane.release()
            prediction = self.reader.prediction(lane.tokens, lane.log_probs)
        return replace(prediction, truncated=False) if lane.halted else prediction

    def _halt_if_repeating(self, lane: Lane) -> None:
        if self.halts_repeats:
            whole = by_tuple(self.reader.fields(lane.tokens))[:-1]
            tuples = [tuple(f.spelling for f in fields if not f.is_number) for fields in whole]
            lane.halted = is_looping(tuples)


def is_looping(tuples: Sequence[object]) -> bool:
    distinct = set(tuples)
    are_last_repeats = bool(tuples) and distinct == set(tuples[:-_REPEATS_IN_A_ROW])
    return are_last_repeats or len(tuples) - len(distinct) >= _REPEATS_IN_ALL


def _next_check(lane: Lane) -> int:
    return max((lane.position // _TOKENS_BETWEEN_CHECKS + 1) * _TOKENS_BETWEEN_CHECKS, _FIRST_CHECK)


class Strategy(ABC, Generic[Result]):
    """A text makes one request for each of `orders`, and `combine` joins their results."""

    @property
    def needs(self) -> Needs:
        return _ONE_TOKEN

    def answer_slots(self, prompt_length: int, limit: int) -> int:
        """The most cache slots that a request holds at once, beyond those of its prompt."""
        return self.needs.lanes * limit

    def orders(self, config: Config) -> Sequence[tuple[str, ...] | None]:
        """The orders of the elements to prompt with. None is the prompt as it stands."""
        return [None]

    @abstractmethod
    def decode(self, context: Context, lane: Lane) -> Decoding[Result]:
        """Decode from a fresh lane, and release each fork that is no longer needed."""

    def combine(self, results: Sequence[Result]) -> Result:
        return results[0]
