"""Times contenders on the same texts, each in its own process and at its own best batch size."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing import get_context

from tqdm.auto import tqdm

from absa_engine.metrics import score
from absa_engine.schema import Example, Prediction
from absa_engine.terminal_output import markdown

# Texts and a batch size in, predictions out.
Extract = Callable[[Sequence[str], int], list[Prediction]]

_CLEARLY_SLOWER = 1.15
_WARM_UP = ["the soup was cold , but the staff made up for it .", "lovely view ."]


@dataclass(frozen=True)
class Contender:
    name: str
    load: Callable[[], Extract]  # called in the contender's own process, so it must pickle
    batch_sizes: Sequence[int]


@dataclass(frozen=True)
class Result:
    name: str
    batch_size: int
    seconds_per_100: float  # the median
    runs: list[float]  # each run's seconds per 100 samples
    f1: float
    tokens: int  # written in all, end tokens included
    peak_memory_mb: float


def compare(
    contenders: Sequence[Contender],
    examples: Sequence[Example],
    runs: int,
    *,
    one_at_a_time: bool = False,
) -> list[Result]:
    """Runs alternate between the contenders, so that machine noise affects all alike."""
    from absa_engine.backends.devices import peak_memory_mb  # it needs torch

    texts = [example.text for example in examples]
    with ExitStack() as stack:
        # The delay holds the bar back until the first run, so an error in loading stands alone.
        bar = stack.enter_context(tqdm(unit="run", delay=1))

        def run(process: ProcessPoolExecutor, batch_size: int) -> tuple[float, list[Prediction]]:
            outcome = process.submit(_timed_run, texts, batch_size, one_at_a_time).result()
            bar.update()
            return outcome

        def best_batch_size(contender: Contender) -> int:
            if one_at_a_time:
                return 1
            if len(contender.batch_sizes) == 1:
                return contender.batch_sizes[0]
            # Tune in a separate process, or the largest trial would set the peak memory.
            seconds: dict[int, float] = {}
            with _start(contender) as process:
                for size in sorted(contender.batch_sizes, reverse=True):
                    seconds[size] = run(process, size)[0]
                    if seconds[size] > _CLEARLY_SLOWER * min(seconds.values()):
                        break
            return min(seconds, key=seconds.__getitem__)

        sizes = list(map(best_batch_size, contenders))
        processes = [stack.enter_context(_start(contender)) for contender in contenders]
        rounds = [list(map(run, processes, sizes)) for _ in range(runs)]
        results = []
        for index, contender in enumerate(contenders):
            seconds = [100 * outcomes[index][0] / len(texts) for outcomes in rounds]
            predictions = rounds[0][index][1]
            results.append(
                Result(
                    contender.name,
                    sizes[index],
                    statistics.median(seconds),
                    seconds,
                    # An unconstrained peer may invent every category. That scores 0.
                    score(predictions, examples, check_categories=index == 0).f1,
                    sum(len(prediction.token_ids) for prediction in predictions),
                    processes[index].submit(peak_memory_mb).result(),
                )
            )
    return results


def as_table(results: Sequence[Result]) -> str:
    """Markdown. The last column is each contender's time over the first one's."""
    rows = [
        [
            result.name,
            str(result.batch_size),
            f"{result.seconds_per_100:.2f}",
            f"{min(result.runs):.2f} to {max(result.runs):.2f}",
            f"{result.f1:.1f}",
            str(result.tokens),
            f"{result.peak_memory_mb:.0f}",
            f"{result.seconds_per_100 / results[0].seconds_per_100:.2f}x",
        ]
        for result in results
    ]
    header = ["engine", "batch", "s / 100", "spread", "F1", "tokens", "peak MB", "time"]
    return markdown(header, rows)


def _start(contender: Contender) -> ProcessPoolExecutor:
    process = ProcessPoolExecutor(1, get_context("spawn"))
    try:
        process.submit(_load, contender).result()
    except BaseException:
        process.shutdown()
        raise
    return process


# The rest runs in a contender's process.
_extract: Extract


def _load(contender: Contender) -> None:
    global _extract
    _extract = contender.load()
    _extract(_WARM_UP, len(_WARM_UP))


def _timed_run(
    texts: Sequence[str], batch_size: int, one_at_a_time: bool
) -> tuple[float, list[Prediction]]:
    calls = [[text] for text in texts] if one_at_a_time else [texts]
    start = time.perf_counter()
    predictions = [result for call in calls for result in _extract(call, batch_size)]
    return time.perf_counter() - start, predictions
