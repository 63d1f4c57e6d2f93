"""Measures what Hybrid's rollbacks cost and gain, against Greedy on the same texts."""

import gc
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tqdm.auto import tqdm

from absa_engine.engine import Engine
from absa_engine.input_checks import checked_texts
from absa_engine.metrics import check_category_sets, score
from absa_engine.profiling import findings
from absa_engine.profiling.recorder import Recorder
from absa_engine.profiling.report import Breakdown, Profile, Trial
from absa_engine.schema import Example, Prediction
from absa_engine.strategies.greedy import Greedy
from absa_engine.strategies.hybrid import Hybrid

THRESHOLDS = (0.2, 0.4, 0.6, 0.8, 1.0)
ROLLBACKS = (2, 3, 5, 7, 10)

_Run = Callable[..., tuple[float, list[Prediction]]]


def profile(
    engine: Engine,
    inputs: Iterable[str] | Iterable[Example],
    *,
    strategy: Hybrid | None = None,
    sweep: bool = False,
    runs: int = 3,
    progress: bool = False,
    **options: Any,
) -> Profile:
    """Profile texts, or examples with gold labels. `options` go to `extract`.

    Times are medians of `runs` untraced runs. One more run of each strategy is traced.
    """
    hybrid = Hybrid() if strategy is None else strategy
    if not isinstance(hybrid, Hybrid):
        raise ValueError("The profiler measures rollbacks, so its strategy must be Hybrid.")
    if runs < 1 or options.get("split"):
        raise ValueError(
            "The profiler needs at least one run, and takes sentences: it cannot split."
        )
    rows: list[Any] = [inputs] if isinstance(inputs, str) else list(inputs)
    if not (texts := checked_texts(getattr(row, "text", row) for row in rows)):
        raise ValueError("There are no texts to profile.")
    gold = rows if all(isinstance(row, Example) for row in rows) else []
    check_category_sets(engine.config.categories, gold)
    hybrid = replace(hybrid, threshold=hybrid.threshold_for(engine.config))
    options = {"min_confidence": 0.0, "split": False} | options

    def run(strategy: Any, **more: Any) -> tuple[float, list[Prediction]]:
        engine.forget_answers()
        start = time.perf_counter()
        predictions = engine.extract(texts, strategy=strategy, **options, **more)
        return time.perf_counter() - start, predictions

    by_threshold = [replace(hybrid, threshold=value) for value in THRESHOLDS if sweep]
    by_rollbacks = [replace(hybrid, rollbacks=count) for count in ROLLBACKS if sweep]
    run(hybrid)  # warm-up
    gc.collect()  # or a full collection, overdue since loading, falls into one of the runs
    trials = _trials(run, [Greedy(), hybrid, *by_threshold, *by_rollbacks], gold, runs, progress)
    recorders = {"Greedy": Recorder(), "Hybrid": Recorder()}
    breakdowns = {
        name: Breakdown(run(method, trace=t)[0], t.seconds, dict(t.tokens), t.events)
        for method, (name, t) in zip([Greedy(), hybrid], recorders.items(), strict=True)
    }
    shared = [name for name in engine.config.template.elements if gold and name in gold[0].elements]
    labels = [replace(example, elements=tuple(shared)) for example in gold] or [None] * len(texts)
    return Profile(
        hybrid,
        trials[Greedy()],
        trials[hybrid],
        breakdowns,
        [findings.sentence(*row, *recorders.values()) for row in zip(texts, labels, strict=True)],
        {value: trials[s] for value, s in zip(THRESHOLDS, by_threshold, strict=False)},
        {s.rollbacks: trials[s] for s in by_rollbacks},
    )


def _trials(
    run: _Run, strategies: Sequence[object], gold: Sequence[Example], runs: int, progress: bool
) -> dict[object, Trial]:
    """The strategies take turns, so that a slow minute is shared by all."""
    seconds: dict[object, list[float]] = {strategy: [] for strategy in strategies}
    trials = {}
    for strategy in tqdm(list(seconds) * runs, unit="run", disable=not progress):
        taken, predictions = run(strategy)
        seconds[strategy].append(100 * taken / len(predictions))
        trials[strategy] = Trial(
            statistics.median(seconds[strategy]),
            statistics.fmean(prediction.rollbacks for prediction in predictions),
            score(predictions, gold, check_categories=False).f1 if gold else None,
        )
    return trials
