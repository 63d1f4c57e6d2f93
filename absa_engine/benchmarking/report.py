"""A comparison's figures, and their forms: text, JSON, Markdown, LaTeX and a plot."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from absa_engine.benchmarking import markup
from absa_engine.benchmarking.provenance import Provenance
from absa_engine.benchmarking.ratios import Ratio
from absa_engine.benchmarking.rows import PERCENTILES, Row
from absa_engine.terminal_output import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Report:
    rows: list[Row]  # the first is the baseline
    provenance: Provenance
    call_size: int
    rounds: int
    single_calls: int  # that the latencies are taken over
    within: float  # an interval is tight if it is within this share of its ratio

    def tables(self) -> dict[str, Table]:
        costs: dict[str, Callable[[Row], str]] = {
            "peak MB": lambda row: _cell("{:.0f}", row.peak_memory_mb)
        }
        for name in (f"p{share}" for share in PERCENTILES):
            costs[f"{name} ms"] = lambda row, name=name: _cell(  # type: ignore[misc]
                "{:.0f}", (row.latency_ms or {}).get(name)
            )
        return {
            "Time and F1": table(self.rows, TIME_AND_F1 | _DETAILS),
            "Counts": table(self.rows, COUNTS),
            "Memory and latency": table(self.rows, costs),
        }

    def notes(self) -> list[str]:
        method = (
            f"Method: means over paired rounds ({self.rounds}), with a call size of "
            f"{self.call_size}. Latencies are over calls with one text ({self.single_calls})."
        )
        return [*self.provenance.lines(), method, *doubts(self.rows, self.within)]

    def as_text(self) -> str:
        return markup.text(self.tables(), self.notes())

    def as_markdown(self) -> str:
        return markup.markdown(self.tables(), self.notes())

    def as_latex(self) -> str:
        """It needs the booktabs package."""
        return markup.latex(self.tables(), self.notes())

    def as_json(self) -> str:
        figures = asdict(self)
        return json.dumps(figures.pop("provenance") | figures)

    def plot(self) -> "Figure":
        """F1 against time, or without labels the times alone."""
        from absa_engine.benchmarking.plot import f1_against_time  # loads matplotlib

        return f1_against_time(self.rows, self.provenance)

    def __str__(self) -> str:
        return self.as_text()


def doubts(rows: Sequence[Row], within: float) -> list[str]:
    loose = "; ".join(row.strategy for row in rows if not row.is_tight)
    warning = (
        f"Not tight: the time of {loose} is not known within {100 * within:g}%. "
        "Allow more runs or seconds, or use a quieter machine."
    )
    return [warning] if loose else []


def table(rows: Sequence[Row], columns: Mapping[str, Callable[[Row], str]]) -> Table:
    """Without the columns that no row has a figure for."""
    cells = {"contender": [row.strategy for row in rows]}
    cells |= {title: list(map(cell, rows)) for title, cell in columns.items()}
    cells = {title: column for title, column in cells.items() if any(column)}
    return Table(list(cells), list(zip(*cells.values(), strict=True)))


def time_cell(row: Row) -> str:
    is_baseline = row.ratio_interval == (1, 1)
    return "1x" if is_baseline else str(Ratio(row.ratio, row.ratio_interval))


def gain_cell(row: Row) -> str:
    if row.f1_gain_interval is None or row.ratio_interval == (1, 1):
        return ""
    low, high = row.f1_gain_interval
    return f"{row.f1_gain:+z.1f} ({low:+z.1f} to {high:+z.1f})"


def _cell(form: str, figure: float | None) -> str:
    return "" if figure is None else form.format(figure)


TIME_AND_F1: dict[str, Callable[[Row], str]] = {
    "s / 100": lambda row: f"{row.seconds_per_100:#.3g}".rstrip("."),
    "time": time_cell,
    "F1": lambda row: _cell("{:.1f}", row.f1),
    "F1 gain": gain_cell,
}
COUNTS: dict[str, Callable[[Row], str]] = {
    "steps": lambda row: _cell("{}", row.steps),
    "prompt tokens": lambda row: _cell("{}", row.prompt_tokens),
    "tokens fed": lambda row: _cell("{}", row.tokens_fed),
    "tokens kept": lambda row: str(row.tokens_kept),
    "drafts accepted": lambda row: _cell("{:.0%}", row.draft_acceptance_rate),
    "rollbacks a text": lambda row: _cell("{:.2f}", row.rollbacks_per_text or None),
}
_DETAILS: dict[str, Callable[[Row], str]] = {
    "seeds": lambda row: str(row.seeds) if row.seeds > 1 else "",
    "precision": lambda row: row.precision,
    "note": lambda row: row.note,
}
