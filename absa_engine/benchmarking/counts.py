"""A trace of what noise cannot move: steps, tokens and drafts. It reads no clock."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext

from absa_engine._native import Lane
from absa_engine.backends.batch import Runs
from absa_engine.core.trace import Trace

PROMPTS = "encode or prefill"


class Counts(Trace):
    def __init__(self) -> None:
        self.steps = self.guessed = self.accepted = 0
        self.tokens = Counter[str]()  # fed to the model, by phase

    def phase(self, name: str, tokens: int = 0) -> AbstractContextManager[object]:
        return self._entered(name, {name: tokens} if tokens else {})

    def forward(self, lanes: Iterable[Lane], runs: Runs) -> AbstractContextManager[object]:
        self.steps += 1
        in_prompts = (runs.prompt_lengths - (runs.key_counts - runs.lengths)).clip(0)
        in_answers = runs.lengths - in_prompts
        resampled = in_answers[[lane.is_resampling for lane in lanes]].sum()
        tokens = {PROMPTS: in_prompts.sum(), "decode": in_answers.sum() - resampled}
        tokens["resample"] = resampled
        return self._entered("forward", {phase: int(n) for phase, n in tokens.items() if n})

    def ended(self, lane: Lane) -> None:
        guessed, accepted = lane.draft_counts
        self.guessed += guessed
        self.accepted += accepted

    def _entered(self, name: str, tokens: Mapping[str, int]) -> AbstractContextManager[object]:
        if tokens:
            self.tokens.update(tokens)
        return nullcontext()
