"""A rollback profile, and its forms: text, JSON, a Perfetto trace and a web page."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from absa_engine.benchmarking import markup
from absa_engine.benchmarking.provenance import Provenance
from absa_engine.benchmarking.report import COUNTS, TIME_AND_F1, doubts, gain_cell, table, time_cell
from absa_engine.benchmarking.rows import Row
from absa_engine.profiling.findings import Sentence, count_sentences, count_votes
from absa_engine.profiling.recorder import Event
from absa_engine.strategies.consensus import Consensus
from absa_engine.strategies.hybrid import Hybrid
from absa_engine.terminal_output import Table

_PHASES_IN_HEADLINE = 3


@dataclass(frozen=True)
class Breakdown:
    seconds_per_100: Mapping[str, float]  # by phase, over all runs. They add up to the whole.
    tokens: Mapping[str, int]  # by phase, in one run
    events: list[Event]  # of the first run


@dataclass(frozen=True)
class Profile:
    strategy: Hybrid | Consensus
    constraint: str
    seed: int
    provenance: Provenance
    rounds: int
    within: float
    greedy: Row
    rollback: Row  # the strategy's
    phases: Mapping[str, Breakdown]  # Greedy's, and then the strategy's
    sentences: list[Sentence]
    sweeps: Mapping[str, Mapping[float, Row]]  # by setting, and then by value

    @property
    def overhead(self) -> float:
        """The strategy's time over Greedy's."""
        return self.rollback.ratio

    @property
    def extra_seconds(self) -> dict[str, float]:
        """Per 100 texts, by phase."""
        before, after = (breakdown.seconds_per_100 for breakdown in self.phases.values())
        return {phase: after[phase] - before[phase] for phase in before}

    @property
    def outcomes(self) -> dict[str, dict[str, int]]:
        return count_votes(self.sentences)

    @property
    def sentence_outcomes(self) -> dict[str, int]:
        return count_sentences(self.sentences)

    def answers(self) -> dict[str, str]:
        return {"Where did the time go?": self._cost(), "Did it help?": self._gain()}

    def notes(self) -> list[str]:
        settings = f"Strategy: {self.strategy}, constraint {self.constraint}, seed {self.seed}"
        rows = [self.rollback, *(row for sweep in self.sweeps.values() for row in sweep.values())]
        method = f"Method: means over paired rounds ({self.rounds}), all of them traced"
        return [*self.provenance.lines(), settings, method, *doubts(rows, self.within)]

    def tables(self) -> dict[str, Table]:
        pair = [self.greedy, self.rollback]
        tables = {"Overhead": table(pair, TIME_AND_F1), "Phases": self._phases()}
        tables["Counts"] = table(pair, COUNTS)
        if (outcomes := self.outcomes)["all"]["rollbacks"]:
            rows = [[name, *map(str, counts.values())] for name, counts in outcomes.items()]
            tables["Rollbacks"] = Table(["uncertain element", *outcomes["all"]], rows)
        columns = TIME_AND_F1 | {name: COUNTS[name] for name in ("tokens fed", "rollbacks a text")}
        for setting, sweep in self.sweeps.items():
            tables[f"Sweep of {setting}"] = table(list(sweep.values()), columns)
        return tables

    def as_text(self) -> str:
        answers = [f"{question}\n{answer}" for question, answer in self.answers().items()]
        return "\n\n".join([*answers, markup.text(self.tables(), self.notes())])

    def as_json(self) -> str:
        figures = asdict(self)
        for breakdown in figures["phases"].values():
            del breakdown["events"]
        derived = "overhead", "extra_seconds", "outcomes", "sentence_outcomes"
        figures |= {name: getattr(self, name) for name in derived}
        return json.dumps(figures.pop("provenance") | figures)

    def as_perfetto(self) -> str:
        """Trace Event JSON of the first run, with a track for each strategy."""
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
        from absa_engine.profiling.page import render  # loads matplotlib

        figures = self.extra_seconds, self.greedy, self.sweeps
        return render(*figures, profile=self)

    def _cost(self) -> str:
        row, extra = self.rollback, self.extra_seconds
        words = f"{row.strategy} takes {time_cell(row)} Greedy's time"
        words += f": {1000 * sum(extra.values()):+.0f} ms per 100 texts."
        most = sorted(extra, key=lambda phase: -abs(extra[phase]))[:_PHASES_IN_HEADLINE]
        parts = ", ".join(f"{phase} {1000 * extra[phase]:+.0f} ms" for phase in most)
        words += f" The largest differences are {parts}."
        if not row.ratio_interval or row.ratio_interval[0] <= 1 <= row.ratio_interval[1]:
            words += " These runs cannot tell the two times apart."
        return words

    def _gain(self) -> str:
        row, counts, total = self.rollback, self.sentence_outcomes, len(self.sentences)
        changed = f"Changed texts: {total - counts['kept']} of {total}"
        if row.f1_gain_interval is None:
            return f"Without labels, that is unknown. {changed}."
        low, high = row.f1_gain_interval
        verdict = "Yes." if low > 0 else "No, it did harm." if high < 0 else "Not measurably."
        words = f"{verdict} F1 went from {self.greedy.f1:.1f} to {row.f1:.1f}: {gain_cell(row)}."
        words += f" {changed}, with {counts['fixed']} fixed and {counts['broke']} broken."
        if wrong := (votes := self.outcomes["all"]).get("wrong before"):
            words += f" The samples held a right tuple in {votes['fixable']} of {wrong} rollbacks"
            words += " on a wrong one."
        return words

    def _phases(self) -> Table:
        times = {f"{name}, ms / 100": run.seconds_per_100 for name, run in self.phases.items()}
        columns = {"phase": [*self.extra_seconds, "all"]}
        for title, by_phase in (times | {"difference": self.extra_seconds}).items():
            form = "{:+z.1f}" if title == "difference" else "{:.1f}"
            seconds = [*by_phase.values(), sum(by_phase.values())]
            columns[title] = [form.format(1000 * value) for value in seconds]
        for name, run in self.phases.items():
            tokens = [*map(run.tokens.get, self.extra_seconds), sum(run.tokens.values())]
            columns[f"{name}, tokens"] = [str(count or "") for count in tokens]
        return Table(list(columns), list(zip(*columns.values(), strict=True)))
