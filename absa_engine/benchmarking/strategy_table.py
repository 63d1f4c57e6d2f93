"""Table 3 of Bao et al. (2025) for any checkpoint: each strategy's F1 and time."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from absa_engine.engine import Engine
from absa_engine.evaluation.intervals import half_interval, plus_minus
from absa_engine.grammar.built_in import get_template
from absa_engine.grammar.config import Config
from absa_engine.metrics import score
from absa_engine.schema import TASKS, Example
from absa_engine.strategies.beam import Beam
from absa_engine.strategies.consensus import SUPPORT, Consensus
from absa_engine.strategies.greedy import Greedy
from absa_engine.strategies.hybrid import Hybrid
from absa_engine.strategies.multi_view import MultiView
from absa_engine.strategies.rollback_spans import SPANS
from absa_engine.strategies.sampling import Sample, SelfConsistency
from absa_engine.terminal_output import markdown

SEEDS = 5


class _Method(NamedTuple):
    name: str
    options: dict[str, Any]
    runs: int = 1  # each with its own seed
    untrained: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    f1: float
    interval: float | None  # half the width of the 95% interval, where the method samples
    seconds_per_100: float
    untrained: str  # what the method assumes that this checkpoint was not trained for


def compare_strategies(engine: Engine, examples: Sequence[Example], **options: Any) -> list[Row]:
    """`options` go to `extract`. The checkpoint's `min_confidence` is not applied."""
    texts, methods = [example.text for example in examples], _methods(engine.config)
    options = {"min_confidence": 0.0, "split": False} | options
    engine.extract(texts[:8], **options)  # warm-up
    runs: list[list[tuple[float, float]]] = [[] for _ in methods]
    # Seeds are the outer loop, so that machine noise affects all methods alike.
    rows = range(len(methods))
    trials = [(seed, row) for seed in range(SEEDS) for row in rows if seed < methods[row].runs]
    for seed, row in tqdm(trials, unit="run"):
        engine.forget_answers()
        start = time.perf_counter()
        predictions = engine.extract(texts, seed=seed, **options | methods[row].options)
        seconds = 100 * (time.perf_counter() - start) / len(texts)
        runs[row].append((score(predictions, examples, check_categories=row == 0).f1, seconds))
    return [_row(methods[row], *zip(*runs[row], strict=True)) for row in rows]


def as_table(rows: Sequence[Row]) -> str:
    cells = [
        [
            row.name,
            plus_minus(row.f1, row.interval),
            f"{row.seconds_per_100:.2f}",
            f"{row.seconds_per_100 / rows[0].seconds_per_100:.2f}x",
            row.untrained,
        ]
        for row in rows
    ]
    return markdown(["strategy", "F1", "s / 100", "time", "not trained for"], cells)


def _row(method: _Method, scores: Sequence[float], seconds: Sequence[float]) -> Row:
    samples = method.runs > 1 and method.options["strategy"].needs.sampler
    interval = half_interval(scores) if samples else None
    f1, median = statistics.fmean(scores), statistics.median(seconds)
    return Row(method.name, f1, interval, median, method.untrained)


def _methods(config: Config) -> list[_Method]:
    template = config.template
    is_tree = any(template == get_template("tree", task) for task in TASKS)
    published = {"strategy": Hybrid(threshold=0.6, entropy="vocabulary"), "constraint": "none"}
    return [
        _Method("Greedy", {"strategy": Greedy()}, SEEDS),
        _Method("Sampling", {"strategy": Sample()}, SEEDS),
        _Method("Beam 5", {"strategy": Beam(5)}),
        _Method("COT-SC, 5 samples", {"strategy": SelfConsistency(5)}, SEEDS),
        _Method("MvP, 5 views", {"strategy": MultiView(5)}, 1, "" if config.views[1:] else "views"),
        _Method(
            "SCRAP, 20 samples",
            {"strategy": SelfConsistency(20)},
            SEEDS,
            "" if template.reasoning_end else "reasoning",
        ),
        *(_Method(f"Hybrid, {span}", {"strategy": Hybrid(span)}, SEEDS) for span in SPANS),
        _Method("Greedy, unconstrained", {"strategy": Greedy(), "constraint": "none"}),
        _Method("Hybrid as published", published, SEEDS, "" if is_tree else "the tree template"),
        _Method("Consensus", {"strategy": Consensus(support=SUPPORT)}, SEEDS),
    ]
