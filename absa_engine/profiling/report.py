"""A rollback profile, and its forms: tables, JSON, a Perfetto trace and a web page."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from absa_engine.profiling.findings import OUTCOMES, Sentence
from absa_engine.profiling.recorder import PHASES, Event
from absa_engine.schema import ELEMENTS
from absa_engine.strategies.hybrid import Hybrid
from absa_engine.terminal_output import Table, markdown


@dataclass(frozen=True)
class Trial:
    seconds_per_100: float
    rollbacks_per_sentence: float
    f1: float | None


@dataclass(frozen=True)
class Breakdown:
    """One traced run."""

    wall_seconds: float
    seconds: Mapping[str, float]
    tokens: Mapping[str, int]
    events: list[Event]


@dataclass(frozen=True)
class Profile:
    strategy: Hybrid
    greedy: Trial
    hybrid: Trial
    phases: Mapping[str, Breakdown]  # of "Greedy" and of "Hybrid"
    sentences: list[Sentence]
    by_threshold: Mapping[float, Trial]
    by_rollbacks: Mapping[int, Trial]

    @property
    def overhead(self) -> float:
        """Hybrid's time over Greedy's."""
        return self.hybrid.seconds_per_100 / self.greedy.seconds_per_100

    @property
    def outcomes(self) -> dict[str, dict[str, int]]:
        """Counts of rollbacks for each uncertain element, and for "all"."""
        rollbacks = [r for sentence in self.sentences for r in sentence.rollbacks]
        names = dict.fromkeys([*ELEMENTS, *(r.uncertain for r in rollbacks)])
        groups = {name: [r for r in rollbacks if r.uncertain == name] for name in names}
        counts = {}
        for name, group in (groups | {"all": rollbacks}).items():
            tally = Counter(r.outcome for r in group)
            counts[name] = {"rollbacks": len(group), "changed": len(group) - tally["kept"]}
            if self.greedy.f1 is not None:
                counts[name] |= {outcome: tally[outcome] for outcome in OUTCOMES[2:]}
        return counts

    def tables(self) -> dict[str, Table]:
        tables: dict[str, Table] = {
            "Overhead": self._trials("strategy", {"Greedy": self.greedy, "Hybrid": self.hybrid}),
            "Phases": self._phases(),
            "Rollbacks": self._rollbacks(),
            "Threshold sweep": self._trials("threshold", self.by_threshold),
            "Rollback count sweep": self._trials("samples of a span", self.by_rollbacks),
        }
        return {title: table for title, table in tables.items() if table.rows}

    def as_text(self) -> str:
        return "\n\n".join(f"{title}\n{markdown(*table)}" for title, table in self.tables().items())

    def as_json(self) -> str:
        figures = asdict(self)
        for breakdown in figures["phases"].values():
            del breakdown["events"]
        return json.dumps(figures | {"overhead": self.overhead, "outcomes": self.outcomes})

    def as_perfetto(self) -> str:
        """Trace Event JSON, with a track for each strategy."""
        events: list[dict[str, Any]] = []
        for track, (name, breakdown) in enumerate(self.phases.items(), start=1):
            where = {"pid": 1, "tid": track}
            events.append({"ph": "M", "name": "thread_name", "args": {"name": name}, **where})
            ordered = sorted(breakdown.events, key=lambda event: event.start)
            for phase, start, seconds, tokens in ordered:
                times = {"ts": 1e6 * (start - ordered[0].start), "dur": 1e6 * seconds}
                events.append({"ph": "X", "name": phase, "args": tokens, **times, **where})
        return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"})

    def as_html(self) -> str:
        from absa_engine.profiling.page import phases_plot, render, sweep_plot  # loads matplotlib

        figures = {"Phases": phases_plot({name: run.seconds for name, run in self.phases.items()})}
        if self.by_threshold:
            figures |= {
                "Threshold sweep": sweep_plot("threshold, nats", *self._series(self.by_threshold)),
                "Rollback count sweep": sweep_plot("samples", *self._series(self.by_rollbacks)),
            }
        return render(figures, profile=self)

    def _series(self, trials: Mapping[Any, Trial]) -> tuple[list[float], dict[str, Any]]:
        seconds = self.greedy.seconds_per_100, [trial.seconds_per_100 for trial in trials.values()]
        f1 = self.greedy.f1, [trial.f1 for trial in trials.values()]
        return list(trials), {"s / 100": seconds} | ({} if self.greedy.f1 is None else {"F1": f1})

    def _trials(self, title: str, trials: Mapping[Any, Trial]) -> Table:
        rows = [
            [
                str(name),
                f"{trial.seconds_per_100:.2f}",
                f"{trial.seconds_per_100 / self.greedy.seconds_per_100:.2f}x",
                f"{trial.rollbacks_per_sentence:.2f}",
                "" if trial.f1 is None else f"{trial.f1:.1f}",
            ]
            for name, trial in trials.items()
        ]
        return Table([title, "s / 100", "time", "rollbacks a sentence", "F1"], rows)

    def _rollbacks(self) -> Table:
        outcomes = self.outcomes
        rows = [[name, *map(str, counts.values())] for name, counts in outcomes.items()]
        return Table(["uncertain element", *outcomes["all"]], rows)

    def _phases(self) -> Table:
        columns = {"phase": [*PHASES, "sum of phases", "wall time"]}
        for name, run in self.phases.items():
            seconds = [run.seconds[phase] for phase in PHASES]
            totals = [sum(seconds), run.wall_seconds]
            columns[f"{name}, ms"] = [f"{1000 * value:.1f}" for value in seconds + totals]
            tokens = [str(run.tokens.get(phase, "")) for phase in PHASES]
            columns[f"{name}, tokens"] = [*tokens, str(sum(run.tokens.values())), ""]
        return Table(list(columns), list(zip(*columns.values(), strict=True)))
