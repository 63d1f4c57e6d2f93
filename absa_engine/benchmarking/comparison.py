"""Compares strategies, constraints, precisions and other engines on the caller's texts."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from tqdm.auto import tqdm

from absa_engine.backends.devices import release_unused_memory
from absa_engine.benchmarking import peak_memory
from absa_engine.benchmarking.engine_contender import EngineContender
from absa_engine.benchmarking.peer_processes import Peer, PeerContender
from absa_engine.benchmarking.provenance import Provenance
from absa_engine.benchmarking.report import Report
from absa_engine.benchmarking.rounds import WITHIN, Budget, in_rounds, singly, take_turns
from absa_engine.benchmarking.rows import Record, percentiles
from absa_engine.benchmarking.variants import Variant, as_variant
from absa_engine.benchmarking.workload import Workload
from absa_engine.core.strategy import Strategy
from absa_engine.engine import Engine
from absa_engine.metrics import check_category_sets
from absa_engine.schema import Example, Prediction
from absa_engine.sentences.splitting import are_whole_reviews

SEEDS = 5
_SINGLE_TEXTS = 100
_SINGLES_SHARE = 0.25  # of the time budget, and on top of it


def benchmark(
    engine: Engine | Mapping[str, Any],
    inputs: Iterable[str] | Iterable[Example],
    compare: Iterable[str | Strategy[Prediction] | Variant] = ("greedy",),
    *,
    runs: int | None = None,
    seconds: float | None = None,
    within: float = WITHIN,
    seeds: int = SEEDS,
    call_size: int | None = None,
    memory: bool = True,
    data: str = "",
    peers: Sequence[Peer] = (),
    progress: bool = False,
    **options: Any,
) -> Report:
    """Time each of `compare` against the first, on texts or on examples with gold labels.

    `engine` may be the arguments of `Engine.from_pretrained`. `data` names the inputs in the
    report, and `options` go to `extract`.
    """
    budget = Budget(runs, seconds, within)
    if isinstance(compare, str) or "strategy" in options:
        raise ValueError('List the strategies, as in compare=["greedy", "beam:width=8"].')
    if not (variants := [as_variant(entry).under(options) for entry in compare]):
        raise ValueError("There is nothing to compare.")
    if not isinstance(seeds, int) or seeds < 1:
        raise ValueError(f"seeds must be a whole number of at least 1, not {seeds!r}.")
    batch_size = max(variant.decoding["batch_size"] for variant in variants)
    workload, engines = Workload(inputs, call_size, batch_size), _Engines(engine)
    variants = [_with_split(variant, engines.of(variant), workload) for variant in variants]
    report = _timed(engines, variants, peers, workload, budget, seeds, data, progress)
    if not memory or (loading := engines.loading) is None:
        return report
    del engines
    release_unused_memory()
    longest = max(workload.calls, key=lambda texts: sum(map(len, texts)))
    for index, variant in enumerate(tqdm(variants, "memory", disable=not progress)):
        peak = peak_memory.in_fresh_process(
            {**loading, **variant.loading}, variant.decoding, longest
        )
        report.rows[index] = replace(report.rows[index], peak_memory_mb=peak)
    return report


class _Engines:
    """Variants with the same precision and device share an engine."""

    def __init__(self, given: Engine | Mapping[str, Any]) -> None:
        self.loading = given.loading if isinstance(given, Engine) else given
        self._loaded = {repr({}): given} if isinstance(given, Engine) else {}

    def of(self, variant: Variant) -> Engine:
        if (key := repr(dict(variant.loading))) not in self._loaded:
            if self.loading is None:
                raise ValueError(
                    f"{variant.name} must load the model again, so the engine must come from "
                    "Engine.from_pretrained."
                )
            self._loaded[key] = Engine.from_pretrained(**{**self.loading, **variant.loading})
        return self._loaded[key]


def _with_split(variant: Variant, engine: Engine, workload: Workload) -> Variant:
    """As `predict` does: a data set of sentences is taken as it is."""
    if (split := variant.decoding.get("split")) is None:
        language = variant.decoding.get("language")
        are_sentences = workload.gold and not are_whole_reviews(workload.texts, language)
        split = engine.config.split and not are_sentences
    return replace(variant, decoding={**variant.decoding, "split": split})


def _timed(
    engines: _Engines,
    variants: Sequence[Variant],
    peers: Sequence[Peer],
    workload: Workload,
    budget: Budget,
    seeds: int,
    data: str,
    progress: bool,
) -> Report:
    first, calls = engines.of(variants[0]), workload.calls
    check_category_sets(first.config.categories, workload.gold)
    ours = [EngineContender(engines.of(variant), variant, seeds) for variant in variants]
    take_turns(ours, calls[0], 0)  # warm-up, which also finds a bad setting before a peer loads
    with ExitStack() as stack:
        others = [stack.enter_context(closing(PeerContender(peer, calls[0]))) for peer in peers]
        take_turns(others, calls[0], 0)
        contenders: list[Any] = [*ours, *others]
        least_runs = seeds if any(variant.samples for variant in variants) else 1
        rounds = in_rounds(contenders, calls, budget, least_runs=least_runs, progress=progress)
        records = [Record(workload, turns) for turns in rounds]
        if len(calls[0]) == 1:
            singles = [record.seconds for record in records]
        else:
            texts = [[text] for text in workload.texts[:_SINGLE_TEXTS]]
            singles = singly(contenders, texts, _SINGLES_SHARE * budget.limit)
        details: list[dict[str, Any]] = [
            {"note": variant.note, "precision": _precision(engines.of(variant))}
            for variant in variants
        ] + [
            {"note": f"batches of {other.batch_size}", "peak_memory_mb": other.peak_memory_mb()}
            for other in others
        ]
    names = [variant.name for variant in variants] + [peer.name for peer in peers]
    rows = [
        replace(record.row(name, records[0], budget.within), latency_ms=percentiles(alone), **more)
        for name, record, alone, more in zip(names, records, singles, details, strict=True)
    ]
    provenance = Provenance.of(first, data, len(workload.texts), bool(workload.gold))
    return Report(rows, provenance, len(calls[0]), len(rounds[0]), len(singles[0]), budget.within)


def _precision(engine: Engine) -> str:
    dtype = str(engine.model_runtime.dtype).removeprefix("torch.")
    quantize = engine.loading and engine.loading["quantize"]
    return f"{quantize} with {dtype}" if quantize else dtype
