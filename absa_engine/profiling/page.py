"""Plots, and the web page that shows them. The page loads nothing and runs no script."""

import base64
import io
from collections.abc import Mapping

import jinja2
from matplotlib.figure import Figure

from absa_engine.benchmarking.rows import Row

_SIZE = (4.8, 3.6)


def render(
    extra_seconds: Mapping[str, float],
    greedy: Row,
    sweeps: Mapping[str, Mapping[float, Row]],
    **variables: object,
) -> str:
    """Fill page.html with `variables`. Each plot goes beside the table with its title."""
    figures = {"Phases": _phases_plot(extra_seconds)}
    figures |= {
        f"Sweep of {name}": _sweep_plot(name, rows, greedy) for name, rows in sweeps.items()
    }
    loader = jinja2.PackageLoader(__package__, ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    plots = {title: _data_url(figure) for title, figure in figures.items()}
    return pages.get_template("page.html").render(plots=plots, **variables)


def _phases_plot(extra_seconds: Mapping[str, float]) -> Figure:
    figure = Figure(_SIZE, layout="constrained")
    axes = figure.subplots()
    axes.barh(list(extra_seconds), [1000 * value for value in extra_seconds.values()], color="C1")
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel("ms per 100 texts, more than Greedy")
    axes.invert_yaxis()
    return figure


def _sweep_plot(setting: str, rows: Mapping[float, Row], greedy: Row) -> Figure:
    """The bands are the intervals."""
    measures = {"time over Greedy's": "ratio"} | (
        {} if greedy.f1 is None else {"F1 gain": "f1_gain"}
    )
    figure = Figure(_SIZE, layout="constrained")
    panels = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
    for axes, (label, measure) in zip(panels, measures.items(), strict=True):
        axes.axhline(getattr(greedy, measure), linestyle="--", color="C0")
        values = [getattr(row, measure) for row in rows.values()]
        axes.plot(list(rows), values, "o-", color="C1")
        if measure == "ratio":  # or one loose interval would flatten the line
            axes.set_ylim(0.8 * min(1, *values), 1.2 * max(1, *values))
        if all(intervals := [getattr(row, f"{measure}_interval") for row in rows.values()]):
            axes.fill_between(list(rows), *zip(*intervals, strict=True), color="C1", alpha=0.2)
        axes.set(ylabel=label, xticks=list(rows))
    panels[-1].set_xlabel(setting)
    return figure


def _data_url(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
