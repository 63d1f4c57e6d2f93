"""The engine as a contender in paired rounds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from absa_engine._native import AnswerMemory
from absa_engine.benchmarking.counts import Counts
from absa_engine.benchmarking.rounds import Timed, timed
from absa_engine.benchmarking.variants import Variant
from absa_engine.engine import Engine
from absa_engine.schema import Prediction
from absa_engine.sentences.splitting import sentences


class Answers(NamedTuple):
    predictions: list[Prediction]  # none in a run that only repeats an earlier one
    trace: Counts | None = None  # a peer has none


class EngineContender:
    """Its drafts learn from its own answers alone, and forget all when a sentence comes again.

    So contenders may share an engine, and no sentence is quicker for having been seen.
    """

    def __init__(
        self,
        engine: Engine,
        variant: Variant,
        seeds: int = 1,
        trace_for: Callable[[int], Counts] = lambda run: Counts(),
    ) -> None:
        self._engine, self._decoding, self._trace_for = engine, variant.decoding, trace_for
        self._seeds = seeds if variant.samples else 1
        self._memory, self._answered = AnswerMemory(), set[str]()

    def __call__(self, texts: Sequence[str], run: int) -> Timed[Answers]:
        self._forget_if_seen(texts)
        loop, trace = self._engine.model_runtime.loop, self._trace_for(run)
        seed = {"seed": self._decoding["seed"] + run % self._seeds}
        extract = partial(self._engine.extract, texts, trace=trace, **{**self._decoding, **seed})
        usual, loop.memory = loop.memory, self._memory
        try:
            seconds, predictions = timed(extract)
        finally:
            loop.memory = usual
        return Timed(seconds, Answers(predictions if run < self._seeds else [], trace))

    def _forget_if_seen(self, texts: Sequence[str]) -> None:
        if self._decoding["split"]:
            language = self._decoding.get("language")
            texts = [part for text in texts for part in sentences(text, language).values()]
        if not self._answered.isdisjoint(texts):
            self._answered.clear()
            self._memory.clear()
        self._answered.update(texts)
