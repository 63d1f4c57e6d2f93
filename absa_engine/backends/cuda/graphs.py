"""Replays a forward from a CUDA graph where it can.

A graph holds the forward alone, so its shape is just a number of tokens. The output layer and
`select` depend on the constraint and the strategy. They are launched while the graph runs.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from absa_engine.backends.batch import Batch, Runs
from absa_engine.backends.cuda import tiles

# A forward's tokens are padded to one of these sizes, so a model never has more than 24 graphs.
# An encoder runs once for a request and a decoder many times, so the decoder's lie closer.
_ENCODER_SIZES = (32, 64, 128, 256, 512, 1024, 1536, 2048)
_DECODER_SIZES = (16, 32, 64, 128, 192, 256, 320, 384, 512, 640, 768, 896, 1024, 1280, 1536, 2048)
_INPUT_ROOM = 1 << 20  # int32s. A step with longer slot tables runs without a graph.


class Graphs:
    """Of one model: its encoder's, which are not causal, and its decoder's."""

    def __init__(self, device: torch.device, most_tokens: int) -> None:
        self._most_tokens = most_tokens
        self._input = torch.empty(_INPUT_ROOM * bool(most_tokens), dtype=torch.int32, device=device)
        self.forwards = Counter[str]()  # by how they ran
        self.clear()

    def clear(self) -> None:
        self.captured: dict[tuple[bool, int], Callable[[], Tensor]] = {}  # by causality and size
        self._pool: Any = None  # memory, with the stream that it belongs to

    def size_for(self, runs: Runs) -> int | None:
        """The size of the graph that takes these runs, or None if they must run eagerly."""
        sizes = _DECODER_SIZES if runs.causal else _ENCODER_SIZES
        size = next((size for size in sizes if len(runs.tokens) <= size <= self._most_tokens), None)
        keys = len(runs.key_slots) + len(runs.source_slots)
        if size is None:
            self.forwards["eager, many tokens" if self._most_tokens else "eager, graphs off"] += 1
        elif tiles.head_length(size) + keys > len(self._input):
            self.forwards["eager, long slot tables"] += 1
            return None
        return size

    def run(
        self, forward: Callable[[Batch], Tensor], packed: Tensor, size: int, runs: Runs
    ) -> Tensor:
        """`packed` is what `tiles.pack` made of the runs at that size."""
        self._input[: len(packed)] = packed
        if replay := self.captured.get((runs.causal, size)):
            self.forwards["replayed"] += 1
            return replay()
        run = partial(forward, tiles.as_batch(self._input, size, runs))
        result = run()  # this compiles the kernels, which a capture may not
        try:
            self.captured[runs.causal, size] = self._capture(run) if result.is_cuda else run
            self.forwards["captured"] += 1
        except torch.OutOfMemoryError:
            self.forwards["eager, no memory for a graph"] += 1
            torch.cuda.empty_cache()  # a capture cannot do so itself, and the next may then fit
        return result

    def _capture(self, run: Callable[[], Tensor]) -> Callable[[], Tensor]:
        """Graphs share their memory, which is safe as each result is read before the next runs."""
        self._pool = self._pool or (torch.cuda.graph_pool_handle(), torch.cuda.Stream())
        (pool, stream), graph = self._pool, torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would also wait for the device and empty the allocator's cache.
        with torch.cuda.stream(stream):
            # A stricter mode fails if the garbage collector destroys another graph meanwhile.
            graph.capture_begin(pool, capture_error_mode="relaxed")
            try:
                result = run()
            finally:
                graph.capture_end()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay
