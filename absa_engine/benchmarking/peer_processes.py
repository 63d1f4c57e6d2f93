"""Other engines as contenders. Each has its own process, since each has its own thread pool."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context

from absa_engine.backends.devices import peak_memory_mb
from absa_engine.benchmarking.engine_contender import Answers
from absa_engine.benchmarking.rounds import Timed, timed
from absa_engine.schema import Prediction

# Texts and a batch size in, predictions out.
Extract = Callable[[Sequence[str], int], list[Prediction]]

_CLEARLY_SLOWER = 1.15


@dataclass(frozen=True)
class Peer:
    name: str
    load: Callable[[], Extract]  # called in the peer's own process, so it must pickle
    batch_sizes: Sequence[int]


class PeerContender:
    """At the batch size that is fastest on the `trial` texts. Close it when done."""

    def __init__(self, peer: Peer, trial: Sequence[str]) -> None:
        self.batch_size = _best_batch_size(peer, trial)
        self._process = _start(peer)

    def __call__(self, texts: Sequence[str], run: int) -> Timed[Answers]:
        seconds, predictions = self._process.submit(_timed_call, texts, self.batch_size).result()
        return Timed(seconds, Answers([] if run else predictions))

    def peak_memory_mb(self) -> float:
        return self._process.submit(peak_memory_mb).result()

    def close(self) -> None:
        self._process.shutdown()


def _best_batch_size(peer: Peer, texts: Sequence[str]) -> int:
    """In a separate process, or the largest trial would set the peak memory."""
    sizes = sorted({min(size, len(texts)) for size in peer.batch_sizes}, reverse=True)
    if len(sizes) == 1:
        return sizes[0]
    seconds: dict[int, float] = {}
    with _start(peer) as process:
        process.submit(_timed_call, texts[:2], 2).result()  # warm-up
        for size in sizes:
            seconds[size] = process.submit(_timed_call, texts, size).result().seconds
            if seconds[size] > _CLEARLY_SLOWER * min(seconds.values()):
                break
    return min(seconds, key=seconds.__getitem__)


def _start(peer: Peer) -> ProcessPoolExecutor:
    process = ProcessPoolExecutor(1, get_context("spawn"))
    try:
        process.submit(_load, peer).result()
    except BaseException:
        process.shutdown()
        raise
    return process


# The rest runs in a peer's process.
_extract: Extract


def _load(peer: Peer) -> None:
    global _extract
    _extract = peer.load()


def _timed_call(texts: Sequence[str], batch_size: int) -> Timed[list[Prediction]]:
    return timed(partial(_extract, texts, batch_size))
