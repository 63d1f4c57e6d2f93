"""A contender's figures, from its rounds and those of the baseline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from absa_engine.benchmarking.counts import PROMPTS
from absa_engine.benchmarking.engine_contender import Answers
from absa_engine.benchmarking.ratios import ratio_of
from absa_engine.benchmarking.rounds import Timed
from absa_engine.benchmarking.workload import Workload
from absa_engine.evaluation.significance import f1_over_seeds, gain_interval
from absa_engine.metrics import Comparison

PERCENTILES = (50, 90, 99)


@dataclass(frozen=True)
class Row:
    """A figure that does not apply is None. Counts are those of the first run."""

    strategy: str
    seconds_per_100: float  # the mean
    runs: list[float]  # each run's seconds per 100
    ratio: float  # of its time to the first row's
    ratio_interval: tuple[float, float] | None
    is_tight: bool
    seeds: int  # that F1 is taken over
    tokens_kept: int  # in the answers, with forced and end tokens
    rollbacks_per_text: float
    f1: float | None = None
    f1_gain: float | None = None  # over the first row
    f1_gain_interval: tuple[float, float] | None = None
    steps: int | None = None
    prompt_tokens: int | None = None
    tokens_fed: int | None = None  # of answers, with wrong drafts and with samples
    draft_acceptance_rate: float | None = None
    latency_ms: dict[str, float] | None = None  # of single texts, by percentile
    peak_memory_mb: float | None = None
    precision: str = ""
    note: str = ""


class Record:
    """One contender's rounds."""

    def __init__(self, workload: Workload, rounds: Sequence[Timed[Answers]]) -> None:
        self._workload, calls = workload, len(workload.calls)
        self.seconds = [turn.seconds for turn in rounds]
        self._runs = [rounds[at : at + calls] for at in range(0, len(rounds), calls)]
        answers = ([p for turn in run for p in turn.result.predictions] for run in self._runs)
        self.answers_by_seed = list(filter(None, answers))
        self.traces = [turn.result.trace for turn in rounds if turn.result.trace]
        self.first_traces = self.traces[:calls]

    @cached_property
    def scored(self) -> list[Comparison]:
        return list(map(self._workload.scored, self.answers_by_seed)) if self._workload.gold else []

    def row(self, name: str, baseline: "Record", within: float) -> Row:
        answers, ratio = self.answers_by_seed[0], ratio_of(self.seconds, baseline.seconds)
        runs = [100 * sum(turn.seconds for turn in run) / len(answers) for run in self._runs]
        row = Row(
            name,
            fmean(runs),
            runs,
            ratio.value,
            (1.0, 1.0) if self is baseline else ratio.interval,
            self is baseline or ratio.is_within(within),
            len(self.answers_by_seed),
            sum(len(answer.token_ids) for answer in answers),
            fmean(answer.rollbacks for answer in answers),
        )
        return self._with_counts(self._with_f1(row, baseline))

    def _with_f1(self, row: Row, baseline: "Record") -> Row:
        if not self.scored:
            return row
        f1, interval = f1_over_seeds(self.scored), gain_interval(baseline.scored, self.scored)
        gain = f1 - f1_over_seeds(baseline.scored)
        return replace(row, f1=f1, f1_gain=gain, f1_gain_interval=interval)

    def _with_counts(self, row: Row) -> Row:
        if not (traces := self.first_traces):
            return row
        prompts, guessed = sum(t.tokens[PROMPTS] for t in traces), sum(t.guessed for t in traces)
        return replace(
            row,
            steps=sum(trace.steps for trace in traces),
            prompt_tokens=prompts,
            tokens_fed=sum(trace.tokens.total() for trace in traces) - prompts,
            draft_acceptance_rate=sum(t.accepted for t in traces) / guessed if guessed else None,
        )


def percentiles(seconds: Sequence[float]) -> dict[str, float]:
    return {f"p{share}": 1000 * float(np.percentile(seconds, share)) for share in PERCENTILES}
