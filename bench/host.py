"""What the host does for each sentence, and what threads cost.

The host's time is the wall time outside the model's forwards. It bounds the sentences a second on
any device, however fast.
"""

import cProfile
import pstats
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from statistics import median

from paired import in_turns

from absa_engine import read_texts
from absa_engine.backends.devices import synchronize
from absa_engine.benchmarking.ratios import ratio_of
from absa_engine.benchmarking.rounds import timed
from absa_engine.cli import options
from absa_engine.core.trace import Trace

THREADS = 32


class ForwardTimer(Trace):
    seconds = 0.0

    def phase(self, name: str, tokens: int = 0) -> AbstractContextManager[object]:
        return self.forward() if name == "encode or prefill" else super().phase(name)

    @contextmanager
    def forward(self, *_: object) -> Iterator[None]:
        start = time.perf_counter()
        yield
        synchronize()
        self.seconds += time.perf_counter() - start


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--first", type=int, default=500)
    parser.add_argument("--runs", type=int, default=5)
    options.add_engine_arguments(parser)
    arguments = parser.parse_args()
    texts = read_texts(arguments.file)[: arguments.first]
    extract: Callable[..., object] = partial(
        options.load_engine(arguments).extract, **options.decoding_arguments(arguments)
    )
    extract(texts[:THREADS])

    (profile := cProfile.Profile()).runcall(extract, texts)
    calls = pstats.Stats(profile).total_calls  # type: ignore[attr-defined]
    print(f"calls a sentence: {calls / len(texts):.0f}")

    host = []
    for _ in range(arguments.runs):
        timer = ForwardTimer()
        seconds = timed(partial(extract, texts, trace=timer)).seconds
        host.append(1e6 * (seconds - timer.seconds) / len(texts))
    print(f"host µs a sentence: {median(host):.0f} ({min(host):.0f} to {max(host):.0f})")

    def in_threads(sentences: list[str]) -> None:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(extract, sentences))

    groups = [texts[first : first + THREADS] for first in range(0, len(texts), THREADS)]
    seconds_by_route = in_turns({"threads": in_threads, "one call": extract}, groups)
    print(f"{THREADS} threads over one call: {ratio_of(*seconds_by_route.values())}")


if __name__ == "__main__":
    main()
