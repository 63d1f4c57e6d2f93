"""Measures what rollbacks cost and gain, against Greedy on the same texts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, cast

from absa_engine.benchmarking.engine_contender import EngineContender
from absa_engine.benchmarking.provenance import Provenance
from absa_engine.benchmarking.rounds import WITHIN, Budget, in_rounds, take_turns
from absa_engine.benchmarking.rows import Record
from absa_engine.benchmarking.variants import Variant, as_variant
from absa_engine.benchmarking.workload import Workload
from absa_engine.engine import Engine
from absa_engine.metrics import check_category_sets
from absa_engine.profiling import findings
from absa_engine.profiling.recorder import PHASES, PhaseTimer, Recorder
from absa_engine.profiling.report import Breakdown, Profile
from absa_engine.schema import Example
from absa_engine.strategies.consensus import Consensus
from absa_engine.strategies.greedy import Greedy
from absa_engine.strategies.hybrid import Hybrid

_SWEEPS: dict[type, dict[str, tuple[Any, ...]]] = {
    Hybrid: {"threshold": (0.2, 0.4, 0.6, 0.8, 1.0), "rollbacks": (2, 3, 5, 7, 10)},
    Consensus: {"branch": (0.05, 0.1, 0.25, 0.4), "support": (0.25, 0.35, 0.45, 0.55, 0.65)},
}


def profile(
    engine: Engine,
    inputs: Iterable[str] | Iterable[Example],
    *,
    strategy: Hybrid | Consensus | None = None,
    sweep: bool = False,
    runs: int | None = None,
    seconds: float | None = None,
    within: float = WITHIN,
    call_size: int | None = None,
    data: str = "",
    progress: bool = False,
    **options: Any,
) -> Profile:
    """Profile texts, or examples with gold labels. The settings are those of `benchmark`.

    Every run is traced and has the same seed, so all figures describe the same answers.
    """
    strategy = Hybrid() if strategy is None else strategy
    if type(strategy) not in _SWEEPS:
        raise ValueError("The profiler measures rollbacks: its strategy is Hybrid or Consensus.")
    if options.get("split"):
        raise ValueError("The profiler takes sentences, and cannot split.")
    if isinstance(strategy, Hybrid):
        strategy = replace(strategy, threshold=strategy.threshold_for(engine.config))
    budget, options = Budget(runs, seconds, within), options | {"split": False}
    greedy, chosen = (as_variant(one).under(options) for one in (Greedy(), strategy))
    strategy = cast(Hybrid | Consensus, chosen.decoding["strategy"])
    workload = Workload(inputs, call_size, chosen.decoding["batch_size"])
    check_category_sets(engine.config.categories, workload.gold)
    swept = {
        (setting, value): replace(strategy, **{setting: value})
        for setting, values in _SWEEPS[type(strategy)].items()
        for value in (values if sweep else ())
    }
    others = [as_variant(one).under(options) for one in {*swept.values()} - {strategy}]
    records = _records(engine, [greedy, chosen], others, workload, budget, progress)
    baseline, main, sweeps = records[Greedy()], records[strategy], dict[str, dict[float, Any]]()
    for (setting, value), one in swept.items():
        row = records[one].row(f"{setting}={value}", baseline, within)
        sweeps.setdefault(setting, {})[value] = row
    name = type(strategy).__name__
    return Profile(
        strategy,
        chosen.decoding.get("constraint", "spans"),
        chosen.decoding["seed"],
        Provenance.of(engine, data, len(workload.texts), bool(workload.gold)),
        len(main.seconds),
        within,
        baseline.row("Greedy", baseline, within),
        main.row(name, baseline, within),
        {"Greedy": _breakdown(baseline), name: _breakdown(main)},
        list(_sentences(baseline, main, workload)),
        sweeps,
    )


def _records(
    engine: Engine,
    examined: list[Variant],
    others: list[Variant],
    workload: Workload,
    budget: Budget,
    progress: bool,
) -> dict[object, Record]:
    """By strategy. The first run of those that are `examined` keeps its answers and votes."""
    contenders = [
        EngineContender(engine, variant, trace_for=lambda run: PhaseTimer() if run else Recorder())
        for variant in examined
    ] + [EngineContender(engine, variant, trace_for=lambda _: PhaseTimer()) for variant in others]
    take_turns(contenders, workload.calls[0], 0)  # warm-up
    rounds = in_rounds(contenders, workload.calls, budget, progress=progress)
    return {
        variant.decoding["strategy"]: Record(workload, turns)
        for variant, turns in zip(examined + others, rounds, strict=True)
    }


def _breakdown(record: Record) -> Breakdown:
    timers, first = cast(list[PhaseTimer], record.traces), cast(list[Recorder], record.first_traces)
    per_100 = 100 / len(record.answers_by_seed[0]) / (len(timers) / len(first))
    seconds = {phase: per_100 * sum(timer.seconds[phase] for timer in timers) for phase in PHASES}
    seconds["other"] = per_100 * sum(record.seconds) - sum(seconds.values())
    tokens = {phase: sum(recorder.tokens[phase] for recorder in first) for phase in PHASES}
    return Breakdown(seconds, tokens, [event for recorder in first for event in recorder.events])


def _sentences(baseline: Record, main: Record, workload: Workload) -> Iterator[findings.Sentence]:
    by_call = zip(workload.calls, cast(list[Recorder], main.first_traces), strict=True)
    recorders = [recorder for call, recorder in by_call for _ in call]
    answers = baseline.answers_by_seed[0], main.answers_by_seed[0]
    return map(findings.sentence, *answers, chain(workload.gold, repeat(None)), recorders)
