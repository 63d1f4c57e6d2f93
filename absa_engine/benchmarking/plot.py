"""A comparison as one picture."""

import textwrap
from collections.abc import Sequence

from matplotlib.figure import Figure

from absa_engine.benchmarking.provenance import Provenance
from absa_engine.benchmarking.rows import Row
from absa_engine.terminal_output import printable

_MARKERS = "osD^vPX"
_CAPTION_WIDTH = 140  # characters


def f1_against_time(rows: Sequence[Row], provenance: Provenance) -> Figure:
    """The bars are the intervals against the first row, which therefore has none."""
    figure = Figure((8, 4.8), dpi=150, layout="constrained")
    axes, is_labelled = figure.subplots(), rows[0].f1 is not None
    for index, row in enumerate(rows):
        axes.errorbar(
            row.seconds_per_100,
            -index if row.f1 is None else row.f1,
            _reach(row.f1_gain or 0, row.f1_gain_interval),
            _reach(row.ratio, row.ratio_interval, rows[0].seconds_per_100),
            marker=_MARKERS[index % len(_MARKERS)],
            capsize=3,
            label=row.strategy,
        )
    axes.set(xlabel="seconds per 100 texts", ylabel="F1" if is_labelled else "")
    # One loose interval must not squeeze the points into a corner.
    axes.set_xlim(0, 1.25 * max(row.seconds_per_100 for row in rows))
    axes.yaxis.set_visible(is_labelled)
    axes.grid(alpha=0.3)
    legend = figure.legend(loc="outside right upper")
    for name in legend.get_texts():
        name.set_parse_math(False)
    lines = (textwrap.fill(printable(line), _CAPTION_WIDTH) for line in provenance.lines())
    figure.supxlabel("\n".join(lines), x=0.01, ha="left", size="x-small", parse_math=False)
    return figure


def _reach(
    value: float, interval: tuple[float, float] | None, scale: float = 1
) -> list[list[float]] | None:
    """How far the interval goes below the value, and how far above."""
    if interval is None or interval[0] == interval[1]:
        return None
    return [[scale * max(value - interval[0], 0)], [scale * max(interval[1] - value, 0)]]
