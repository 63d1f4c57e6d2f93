"""What the decoding loop asks of a model."""

from typing import Protocol

from torch import Tensor

from absa_engine.backends.base import Backend
from absa_engine.backends.batch import Arrays, Indices, Runs
from absa_engine.backends.cache import KVCache
from absa_engine.models.layers import OutputLayer


class Backbone(Protocol):
    @property
    def backend(self) -> Backend: ...

    @property
    def output_layer(self) -> OutputLayer: ...

    @property
    def max_positions(self) -> int | None: ...

    @property
    def in_lockstep(self) -> bool:
        """Whether lanes must feed one token a step, and had better start together."""

    def new_cache(self) -> KVCache: ...

    def encode(self, runs: Runs, cache: KVCache) -> None:
        """Leave in the runs' slots what the decoder will need of these sources."""

    def forward(
        self, runs: Runs, cache: KVCache, rows: Indices, along: Arrays
    ) -> tuple[Tensor, list[Tensor]]:
        """Write the runs to the cache, and return a state for each of `rows` of their tokens.

        The arrays `along` travel to the device with the runs, and are returned as tensors.
        """
