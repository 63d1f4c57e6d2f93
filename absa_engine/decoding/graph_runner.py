"""Runs steps in fixed shapes, each with its own input tensors and, on CUDA, its own graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from absa_engine.decoding.buckets import padded_step
from absa_engine.decoding.runner import Place, Runner
from absa_engine.decoding.step import Step, device_step
from absa_engine.decoding.strategy import Needs
from absa_engine.decoding.trace import Trace
from absa_engine.models.backbone import Backbone
from absa_engine.models.batch import Run

Replay = Callable[[], list[dict[str, Tensor]]]
_MOST_GRAPHS = 256


class GraphRunner(Runner):
    def __init__(self, model: Backbone) -> None:
        super().__init__(model)
        self.graphs: dict[object, tuple[Step, Replay]] = {}
        self._written_to: Tensor | None = None
        self._pool: Any = None  # memory, with the stream that it belongs to

    def free_memory(self) -> None:
        super().free_memory()
        self.graphs, self._written_to = {}, None

    def _compute(
        self, runs: Sequence[Run], groups: Sequence[list[Place]], needs: Needs, trace: Trace
    ) -> list[dict[str, Tensor]]:
        if (step := padded_step(runs, groups, needs)) is None:
            return super()._compute(runs, groups, needs, trace)
        # A graph holds addresses, and a cache that grows moves.
        if self._written_to is not self.cache.layers[0] or len(self.graphs) > _MOST_GRAPHS:
            self.graphs, self._written_to, self._pool = {}, self.cache.layers[0], None
        leaves = tree_leaves(step)
        key = needs, *(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if key not in self.graphs:
            inputs = tree_map_only(Tensor, lambda tensor: tensor.to(self.model.device), step)
            run = partial(device_step, self.model, self.cache, inputs, needs)
            self.graphs[key] = inputs, self._captured(run) if inputs.rows.is_cuda else run
        inputs, replay = self.graphs[key]
        for static, leaf in zip(tree_leaves(inputs), leaves, strict=True):
            if isinstance(leaf, Tensor):
                static.copy_(leaf, non_blocking=True)
        return replay()

    def _captured(self, run: Replay) -> Replay:
        """Graphs share their memory, which is safe as each step's results are read at once."""
        with torch.cuda.device(self.model.device):
            self._pool = self._pool or (torch.cuda.graph_pool_handle(), torch.cuda.Stream())
            (pool, stream), graph = self._pool, torch.cuda.CUDAGraph()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                run()  # compiles the kernel, which a capture may not. A step can be repeated.
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                results = run()

        def replay() -> list[dict[str, Tensor]]:
            graph.replay()
            return results

        return replay
