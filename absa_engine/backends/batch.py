"""What a forward is given: runs of tokens on the host, and then as tensors on the device."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from absa_engine.backends.cache import KVCache
from absa_engine.kernels import Heads, Rotation

Indices = NDArray[np.int64]
Arrays = Sequence[NDArray[Any]]
Function = Callable[[Tensor], Tensor]


class Runs(NamedTuple):
    """The next tokens of several sequences, packed with no padding. `_native.Step` makes these."""

    tokens: Indices  # [tokens]
    positions: Indices  # [tokens]
    slots: Indices  # [tokens] where each token's keys and values go
    lengths: Indices  # [runs]
    key_counts: Indices  # [runs] the length of the whole sequence, this run included
    source_counts: Indices  # [runs] the length of the encoder's input, or 0
    prompt_lengths: Indices  # [runs] how many of the sequence's tokens precede its answer
    key_slots: Indices  # the sequences' slot tables, one after another
    source_slots: Indices  # likewise for the encoder's keys and values
    causal: bool = True  # otherwise they are whole sequences, for an encoder


class AttentionSettings(NamedTuple):
    heads: Heads
    dtype: torch.dtype
    row_heads: int  # in each token's row, which begins with its queries
    # [2 * reach + 1, heads or 1], by key position minus query position, clamped to ±reach.
    bias: Tensor | None = None
    rotation: Rotation | None = None


class Attention(Protocol):
    """One forward's attention. All its layers share the masks and indices."""

    def store(self, rows: Tensor, slots: Tensor, cache: KVCache, layer: int) -> Tensor:
        """Rotate queries and keys in place, and cache keys and values. Returns the layer's pool.

        `rows` is [tokens, query heads + 2 * key heads, dim].
        """

    def __call__(self, queries: Tensor, pool: Tensor, rows: Tensor | None = None, /) -> Tensor:
        """From [tokens, row heads, dim] to [tokens or rows, heads * dim]."""


AttentionPlan = Callable[[AttentionSettings], Attention]


class Batch(NamedTuple):
    tokens: Tensor
    positions: Tensor
    slots: Tensor
    self_attention: AttentionPlan
    cross_attention: AttentionPlan | None
    # Applies a function to rows that depend on their token alone, so repeats may be spared.
    by_token: Callable[[Function, Tensor], Tensor] = lambda function, rows: function(rows)


# An encoder or a decoder. It is given the rows whose hidden states are wanted, or None for all.
Forward = Callable[[Batch, KVCache, Tensor | None], Tensor]
