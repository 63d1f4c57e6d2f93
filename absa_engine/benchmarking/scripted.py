"""A backbone whose logits come from a function, so that the answers are known beforehand."""

from collections.abc import Callable

import torch
from torch import Tensor

from absa_engine.backends.base import Backend
from absa_engine.backends.batch import Arrays, Indices, Runs
from absa_engine.backends.cache import KVCache
from absa_engine.core.runner import Runner
from absa_engine.core.shared_loop import SharedLoop
from absa_engine.core.weights import FrozenWeights
from absa_engine.models.layers import OutputLayer

# From what the encoder read, if there is one, and what the decoder has read, to the next logits.
Script = Callable[[list[int], list[int]], Tensor]


class ScriptedModel:
    """Its cache holds the tokens themselves, so a wrong slot shows as a wrong history."""

    in_lockstep, max_positions = False, None
    output_layer = OutputLayer(lambda logits: logits, weights=None)

    def __init__(self, script: Script, backend: Backend) -> None:
        self._script, self.backend = script, backend

    def in_a_loop(self) -> SharedLoop:
        return SharedLoop(FrozenWeights(Runner(self)))

    def new_cache(self) -> KVCache:
        return KVCache(1, (), torch.int64, self.backend.device)

    def encode(self, runs: Runs, cache: KVCache) -> None:
        cache.write(0, *self.backend.upload_all([runs.slots, runs.tokens]))

    def forward(
        self, runs: Runs, cache: KVCache, rows: Indices, along: Arrays
    ) -> tuple[Tensor, list[Tensor]]:
        def sequences(slots: Indices, counts: Indices) -> list[list[int]]:
            return [part.tolist() for part in cache.layers[0][slots].split(counts.tolist())]

        self.encode(runs, cache)
        read = sequences(runs.key_slots, runs.key_counts)
        sources = sequences(runs.source_slots, runs.source_counts)
        points = zip(
            runs.lengths.cumsum().searchsorted(rows, "right"), runs.positions[rows], strict=True
        )
        logits = [self._script(sources[run], read[run][: at + 1]) for run, at in points]
        return torch.stack(logits), self.backend.upload_all(along)
