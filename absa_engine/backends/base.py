"""The interface that model families are written against, with its plain torch implementation."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from absa_engine.backends import linear
from absa_engine.backends.attention import GroupedAttention, Keys, group_runs
from absa_engine.backends.batch import (
    Arrays,
    AttentionPlan,
    Batch,
    Forward,
    Function,
    Indices,
    Runs,
)
from absa_engine.backends.cache import SCRATCH_SLOT, KVCache
from absa_engine.kernels import Edges, OutputWeights, Selection, torch_select

# "live" weights are a caller's, and may change between calls. The others are ours to copy and pack.
Weights = Literal["live", "frozen", "int8"]
# Transformers spells gelu_new out in eight operations. This is the same function in one.
gelu_tanh = partial(F.gelu, approximate="tanh")


class Costs(NamedTuple):
    """In units of the time that one more token adds to a step."""

    lane: float  # of one more lane in a step, apart from its tokens
    step: float  # of a step, however few its tokens
    prefill_tokens: int  # the most prompt tokens that are worth admitting in one step

    def tokens_saved_per_hit(self, lanes: int) -> float:
        """What a right guess saves when this many lanes share a step."""
        return self.lane + self.step / lanes


class Norm(Protocol):
    def __call__(self, stream: Tensor, update: Tensor | None = None, /) -> Tensor:
        """Adds `update` to the fp32 residual stream in place. Returns the model's dtype."""


class Backend:
    """Right on any device. A subclass replaces what its device does faster."""

    # 768 tokens run a CPU's GEMMs at full speed. With more, activations leave its cache.
    costs = Costs(lane=0.7, step=32, prefill_tokens=768)
    cache_class = KVCache
    default_dtype: torch.dtype | None = torch.float32  # None is the checkpoint's own
    copies_norms = True  # so a live model's backbone is built again for each call
    has_int8 = False  # otherwise bitsandbytes quantises the model as it is loaded
    _keys_per_group = math.inf

    def __init__(self, device: torch.device, weights: Weights, *, graphs: bool = False) -> None:
        self.device, self.weights = device, weights

    @staticmethod
    def follows_autocast(device: torch.device) -> bool:
        """Whether the caller is within an autocast that live weights should run under."""
        return False

    def activation_dtype(self, weight: Tensor) -> torch.dtype:
        """Of the heads and the cache, for a model with weights like this one."""
        return weight.dtype

    def active(self) -> AbstractContextManager[object]:
        """Every step runs within this."""
        return torch.autocast(self.device.type, enabled=False)

    def free_memory(self) -> None:
        """Drop whatever can be made again."""

    def upload(self, values: NDArray[Any]) -> Tensor:
        return self.upload_all([values])[0]

    def upload_all(self, arrays: Arrays) -> list[Tensor]:
        return [torch.from_numpy(values).to(self.device) for values in arrays]

    def download_all(self, tensors: Sequence[Tensor]) -> Arrays:
        return [tensor.numpy(force=True) for tensor in tensors]

    def linear(self, *layers: nn.Module, after: str = "") -> Function:
        """One function for layers that read the same input. Their outputs lie side by side.

        `after` says what made that input: "relu", "gate" or "attention". It may be overwritten.
        The result need not be contiguous.
        """
        if self.weights != "live" and all(map(linear.is_plain, layers)):
            return self._packed(*linear.fused_weights(layers), after)
        parts = list(map(self.live_linear, layers))
        return parts[0] if len(parts) == 1 else lambda x: torch.cat([f(x) for f in parts], dim=-1)

    def live_linear(self, layer: nn.Module) -> Function:
        return linear.live(layer, self._dense)

    def rms_norm(self, weight: Tensor, epsilon: float, factor: float = 1.0) -> Norm:
        # Torch's `rms_norm` is not fused on every device, and then takes more passes than this.
        gain = weight.detach().float() * factor * len(weight) ** 0.5
        floor, dtype = gain.new_tensor((epsilon * len(gain)) ** 0.5), weight.dtype

        def norm(x: Tensor, update: Tensor | None = None) -> Tensor:
            x = x if update is None else x.add_(update)
            x = x.mul(gain).div_(torch.linalg.vector_norm(x, dim=-1, keepdim=True).hypot_(floor))
            return x if dtype == torch.float32 else x.to(dtype)

        return norm

    def layer_norm(self, weight: Tensor, bias: Tensor, epsilon: float) -> Norm:
        dtype, weight, bias = weight.dtype, weight.detach().float(), bias.detach().float()

        def norm(x: Tensor, update: Tensor | None = None) -> Tensor:
            x = x if update is None else x.add_(update)
            return F.layer_norm(x, weight.shape, weight, bias, epsilon).to(dtype)

        return norm

    def gate(self, activation: Function) -> Function:
        """From [tokens, 2 * width], the activation of one half times the other."""

        def gate(both: Tensor) -> Tensor:
            first, second = both.chunk(2, dim=-1)
            return activation(first).mul_(second)

        return gate

    def select(self, logits: Tensor, edges: Edges | None, k: int, whole_row: bool) -> Selection:
        """The k likeliest allowed columns of each row of `logits`, and the row's entropy.

        Without `edges` every column is allowed. The entropy is over the allowed columns, or with
        `whole_row` over all of them.
        """
        return torch_select.select(logits, edges, k, whole_row)

    def select_allowed(
        self, hidden: Tensor, output: OutputWeights, edges: Edges, k: int
    ) -> tuple[Tensor, Selection]:
        """As `select`, computing the allowed tokens' logits alone. Returns those too, [edges]."""
        logits = self._edge_products(hidden, output.weight, edges)
        if output.bias is not None:
            logits.add_(output.bias[edges.columns])
        return logits, torch_select.select(logits, edges, k, whole_row_entropy=False)

    def run(
        self, forward: Forward, runs: Runs, cache: KVCache, rows: Indices | None, along: Arrays = ()
    ) -> tuple[Tensor, list[Tensor]]:
        """Lay the runs out for this device, and return the hidden states of `rows`, or of all.

        The arrays `along` travel to the device with the runs, and are returned as tensors.
        """
        batch = self._batch(runs, cache.layers[0].dtype)
        states = forward(batch, cache, None if rows is None else self._index(rows))
        return states if rows is None else states[: len(rows)], self.upload_all(along)

    def _batch(self, runs: Runs, dtype: torch.dtype) -> Batch:
        positions = self._index(runs.positions)
        # An encoder's keys stay in the packed rows.
        slots = runs.key_slots if runs.causal else np.arange(len(runs.tokens))
        keys = Keys(runs.lengths, runs.key_counts, slots, runs.causal)
        sources = Keys(runs.lengths, runs.source_counts, runs.source_slots, causal=False)
        return Batch(
            self._index(runs.tokens),
            positions,
            self._index(runs.slots, padding=SCRATCH_SLOT),
            self._attention(keys, positions, dtype),
            self._attention(sources, positions, dtype) if len(runs.source_slots) else None,
        )

    def _attention(self, keys: Keys, positions: Tensor, dtype: torch.dtype) -> AttentionPlan:
        groups, order = group_runs(keys, self._keys_per_group, self.upload)
        return partial(GroupedAttention, groups, self._index(order), positions)

    def _index(self, values: Indices, padding: int = 0) -> Tensor:
        """An entry for each row of a GEMM. A back end may pad it to a length that it prefers."""
        return self.upload(values)

    def _edge_products(self, hidden: Tensor, weight: Tensor, edges: Edges) -> Tensor:
        """[edges]: each row of `hidden` times the rows of `weight` that its edges name."""
        tokens, columns = edges.columns.unique(return_inverse=True)
        return linear.dense(weight.index_select(0, tokens), None)(hidden)[edges.rows(), columns]

    def _dense(self, weight: Tensor, bias: Tensor | None) -> Function:
        return linear.dense(weight, bias)

    def _packed(self, weight: Tensor, bias: Tensor | None, after: str) -> Function:
        """As `_dense`, for weights that will not change, and so may be copied to another layout."""
        return self._dense(weight, bias)
