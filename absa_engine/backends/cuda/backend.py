"""The CUDA back end, without Triton and with it. The kernels are imported on first use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa_engine.backends import linear
from absa_engine.backends.base import Backend, Costs, Norm, Weights, gelu_tanh
from absa_engine.backends.batch import Arrays, Forward, Function, Indices, Runs
from absa_engine.backends.cache import KVCache
from absa_engine.backends.cuda import tiles, transfers
from absa_engine.backends.cuda.graphs import Graphs
from absa_engine.kernels import Edges, OutputWeights, Selection

# Larger forwards keep the GPU busy without a graph. Graphs hold their activations between calls,
# so beside a trainer they stay small.
_GRAPH_TOKENS = 2048
_LIVE_GRAPH_TOKENS = 512


class CudaBackend(Backend):
    # A lane costs the host's time, and a step that of reading the weights or launching kernels.
    costs = Costs(lane=2.0, step=200, prefill_tokens=8192)
    default_dtype = None

    def __init__(self, device: torch.device, weights: Weights, *, graphs: bool = False) -> None:
        super().__init__(device, weights)
        self._autocasts = weights == "live" and self.follows_autocast(device)

    @staticmethod
    def follows_autocast(device: torch.device) -> bool:
        """Not to float16, in which T5 overflows."""
        is_on = torch.is_autocast_enabled(device.type)
        return is_on and torch.get_autocast_dtype(device.type) == torch.bfloat16

    def activation_dtype(self, weight: Tensor) -> torch.dtype:
        return torch.bfloat16 if self._autocasts else weight.dtype

    @contextmanager
    def active(self) -> Iterator[None]:
        # A cached cast would be missing from a graph, which would then keep stale weights.
        autocast = torch.autocast(
            self.device.type, torch.bfloat16, enabled=self._autocasts, cache_enabled=False
        )
        # Triton launches on the current device, and graphs are captured there.
        with autocast, torch.cuda.device_of(torch.empty(0, device=self.device)):
            yield

    def linear(self, *layers: nn.Module, after: str = "") -> Function:
        """Frozen layers are left as views of their fused copy, so no weight is held twice."""
        if self.weights == "live" or not all(map(linear.is_plain, layers)):
            return super().linear(*layers, after=after)
        weight, bias = linear.fused_weights(layers)
        linear.make_views(layers, weight)
        return self._dense(weight, bias)

    def upload_all(self, arrays: Arrays) -> list[Tensor]:
        return transfers.upload(arrays, self.device)

    def download_all(self, tensors: Sequence[Tensor]) -> Arrays:
        return transfers.download(tensors)

    def _dense(self, weight: Tensor, bias: Tensor | None) -> Function:
        if self._autocasts:
            return partial(F.linear, weight=weight, bias=bias)
        return super()._dense(weight, bias)


class TritonBackend(CudaBackend):
    """Its norms read their weights where they lie, so a graph sees an optimiser's updates."""

    cache_class = tiles.AddressedCache
    copies_norms = False

    def __init__(self, device: torch.device, weights: Weights, *, graphs: bool = False) -> None:
        from absa_engine.kernels import triton_layers, triton_select

        super().__init__(device, weights)
        self._layers, self._select = triton_layers, triton_select
        most_tokens = _LIVE_GRAPH_TOKENS if weights == "live" else _GRAPH_TOKENS
        self.graphs = Graphs(device, most_tokens if graphs else 0)

    def free_memory(self) -> None:
        self.graphs.clear()

    def rms_norm(self, weight: Tensor, epsilon: float, factor: float = 1.0) -> Norm:
        return partial(self._layers.norm, weight, None, epsilon, factor)

    def layer_norm(self, weight: Tensor, bias: Tensor, epsilon: float) -> Norm:
        return partial(self._layers.norm, weight, bias, epsilon, 1.0)

    def gate(self, activation: Function) -> Function:
        if activation not in (F.silu, gelu_tanh):
            return super().gate(activation)
        return partial(self._layers.gate, gelu=activation is gelu_tanh)

    def select(self, logits: Tensor, edges: Edges | None, k: int, whole_row: bool) -> Selection:
        return self._select.select(logits, edges, k, whole_row)

    def select_allowed(
        self, hidden: Tensor, output: OutputWeights, edges: Edges, k: int
    ) -> tuple[Tensor, Selection]:
        return self._select.select_allowed(hidden, output, edges, k)

    def run(
        self, forward: Forward, runs: Runs, cache: KVCache, rows: Indices | None, along: Arrays = ()
    ) -> tuple[Tensor, list[Tensor]]:
        size = self.graphs.size_for(runs)
        layout = tiles.pack(runs, size or len(runs.tokens))
        packed, *rest = self.upload_all([layout, *along, *([] if rows is None else [rows])])
        if size:
            hidden = self.graphs.run(lambda batch: forward(batch, cache, None), packed, size, runs)
        else:
            hidden = forward(tiles.as_batch(packed, len(runs.tokens), runs), cache, None)
        return hidden if rows is None else hidden.index_select(0, rest.pop()), rest
