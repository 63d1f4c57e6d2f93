"""A rollback profile as one web page that loads nothing and runs no script."""

import base64
import io
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jinja2
from matplotlib.figure import Figure

from absa_engine.profiling.recorder import PHASES

if TYPE_CHECKING:
    from absa_engine.profiling.report import Profile, Trial

_SIZE = (5.6, 3.8)


def render(profile: "Profile") -> str:
    figures = {"Phases": _phases(profile)}
    if profile.by_threshold:
        figures["Threshold sweep"] = _sweep(profile.by_threshold, profile.greedy, "threshold, nats")
        figures["Rollback count sweep"] = _sweep(profile.by_rollbacks, profile.greedy, "samples")
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    plots = {title: _as_address(figure) for title, figure in figures.items()}
    return pages.get_template("page.html").render(profile=profile, plots=plots)


def _phases(profile: "Profile") -> Figure:
    figure = Figure(_SIZE, layout="constrained")
    times = {
        name: [1000 * own.seconds[phase] for phase in PHASES]
        for name, own in profile.phases.items()
    }
    axes = figure.subplots()
    for shift, (name, values) in zip((-0.2, 0.2), times.items(), strict=True):
        axes.barh([row + shift for row in range(len(PHASES))], values, 0.4, label=name)
    axes.set_yticks(range(len(PHASES)), PHASES)
    axes.set_xlabel("ms")
    axes.invert_yaxis()
    axes.legend()
    return figure


def _sweep(trials: Mapping[Any, "Trial"], greedy: "Trial", label: str) -> Figure:
    figure = Figure(_SIZE, layout="constrained")
    measures = {"seconds_per_100": "s / 100"} | ({} if greedy.f1 is None else {"f1": "F1"})
    panels = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
    for axes, (measure, name) in zip(panels, measures.items(), strict=True):
        values = [getattr(trial, measure) for trial in trials.values()]
        axes.axhline(getattr(greedy, measure), linestyle="--", color="C0", label="Greedy")
        axes.plot(list(trials), values, marker="o", color="C1", label="Hybrid")
        axes.set(ylabel=name, xticks=list(trials))
    panels[0].legend()
    panels[-1].set_xlabel(label)
    return figure


def _as_address(figure: Figure) -> str:
    figure.savefig(image := io.BytesIO(), format="svg")
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
