"""Where the CPU departs from plain torch."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from absa_engine.backends import linear
from absa_engine.backends.attention import Keys
from absa_engine.backends.base import Backend, Weights
from absa_engine.backends.batch import AttentionPlan, Batch, Function, Indices, Runs
from absa_engine.backends.cache import KVCache
from absa_engine.backends.cpu import int8, onednn, pairwise, sparse, weight_first
from absa_engine.kernels import Edges, Selection, torch_select

_HAS_AVX2_ONLY = torch.backends.cpu.get_cpu_capability() == "AVX2"
_MOST_LORA_RANK = 64
_MOST_BLOCK_WIDTH = 16384  # only an output layer is wider
_SELECT_LOGITS = 1 << 19


class HugePageCache(KVCache):
    def _allocate(self, like: Tensor, capacity: int) -> Tensor:
        # NumPy asks Linux for huge pages and torch does not, which costs a page fault every 4 KB.
        memory = torch.from_numpy(np.empty(capacity * like[0].nbytes, dtype=np.uint8))
        return memory.view(like.dtype).view(capacity, *like.shape[1:])


class CpuBackend(Backend):
    cache_class = HugePageCache
    has_int8 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    _keys_per_group = 512  # so that the keys fetched for SDPA stay in the processor's cache

    def __init__(self, device: torch.device, weights: Weights, *, graphs: bool = False) -> None:
        super().__init__(device, weights)
        # glibc hands large blocks back to the system until it has seen a larger one freed. Every
        # layer's activations would then be page-faulted in afresh, which costs a tenth of the time.
        torch.empty(31 << 20, dtype=torch.uint8, device=device)

    def linear(self, *layers: nn.Module, after: str = "") -> Function:
        if _HAS_AVX2_ONLY and self.weights == "live":
            parts = [linear.factors(layer, torch.float32) for layer in layers]
            if None not in parts:
                return weight_first.side_by_side(list(filter(None, parts)))
        return super().linear(*layers, after=after)

    def select(self, logits: Tensor, edges: Edges | None, k: int, whole_row: bool) -> Selection:
        """Whole rows go a few at a time, so that each pass over them stays in the cache."""
        rows = max(_SELECT_LOGITS // logits.shape[1], 1)
        if edges:
            return super().select(logits, edges, k, whole_row)
        parts = [torch_select.select(part, None, k, False, _argmax) for part in logits.split(rows)]
        return Selection(*map(torch.cat, zip(*parts, strict=True)))

    def _edge_products(self, hidden: Tensor, weight: Tensor, edges: Edges) -> Tensor:
        if weight.dtype != torch.float32:
            return super()._edge_products(hidden, weight, edges)
        logits = weight.new_zeros(edges.columns.shape)
        sparse.add_dots(logits, hidden.float(), weight, edges.offsets, edges.columns)
        return logits

    def _batch(self, runs: Runs, dtype: torch.dtype) -> Batch:
        batch = super()._batch(runs, dtype)
        if dtype != torch.float32 or len(runs.lengths) == 1:
            return batch
        return batch._replace(by_token=self._once_per_token(runs.tokens))

    def _once_per_token(self, tokens: Indices) -> Callable[[Function, Tensor], Tensor]:
        """Most tokens of a step are repeats: markers, labels and common words."""
        unique = np.unique(tokens, return_index=True, return_inverse=True)
        firsts, inverse = map(self._index, unique[1:])
        return lambda function, x: function(x.index_select(0, firsts)).index_select(0, inverse)

    def _attention(self, keys: Keys, positions: Tensor, dtype: torch.dtype) -> AttentionPlan:
        if dtype != torch.float32 or not pairwise.suits(keys):
            return super()._attention(keys, positions, dtype)
        groups, order = pairwise.group_tokens(keys)
        return partial(pairwise.PairwiseAttention, groups, self._index(order), positions)

    def _index(self, values: Indices, padding: int = 0) -> Tensor:
        """oneDNN compiles and keeps half a megabyte for each number of rows, so few may occur."""
        count = len(values)
        multiple = 1 << count.bit_length() // 2
        if _HAS_AVX2_ONLY and self.weights == "live" and 2 * count > weight_first.COLUMNS:
            multiple = max(multiple, weight_first.COLUMNS)  # 12 rows take longer than 16
        padded = np.full(count + -count % multiple, padding, np.int64)
        padded[:count] = values
        return torch.from_numpy(padded)

    def _dense(self, weight: Tensor, bias: Tensor | None) -> Function:
        if min(weight.shape) <= _MOST_LORA_RANK:  # oneDNN takes longer to set such a product up
            return linear.dense(weight, bias)
        if _HAS_AVX2_ONLY and weight.dtype == torch.float32 and len(weight) > _MOST_BLOCK_WIDTH:
            return weight_first.output_layer(weight, bias)
        return onednn.dense(weight, bias)

    def _packed(self, weight: Tensor, bias: Tensor | None, after: str) -> Function:
        # A gate's outputs have such long tails that they would be much of int8's error.
        if self.weights == "int8" and after != "gate":
            return int8.quantised(weight, bias, after)
        if after == "relu" and bias is None and sparse.takes_activations(weight):
            by_input = weight.T.contiguous()
            return partial(sparse.product, by_input, onednn.dense(by_input.T, None))
        return onednn.dense(weight, bias, packed=True)


def _argmax(scores: Tensor) -> Tensor:
    """NumPy's uses vector instructions, and torch's does not."""
    return torch.from_numpy(scores.numpy(force=True).argmax(-1))
