"""One step on the model: plan it for all lanes, run the forward, and record each lane's choices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from absa_engine._native import ChoicePoints, Lane, Step
from absa_engine.backends.batch import Arrays, Runs
from absa_engine.backends.cache import RESERVED_SLOTS
from absa_engine.core import draws
from absa_engine.core.strategy import Needs
from absa_engine.core.trace import Trace
from absa_engine.kernels import Edges, sample, sample_among
from absa_engine.models.backbone import Backbone

Item = TypeVar("Item")
_NO_ROWS, _NO_DRAWS = np.empty(0, np.int64), np.empty(0, np.float32)


class _Choices(NamedTuple):
    entropy: Tensor  # [points]
    tokens: Tensor  # [points, top tokens + samples]
    log_probs: Tensor  # likewise
    logits: Sequence[Tensor] = ()  # a row for each point, which stays on the device


class Runner:
    """A model with its cache, whose memory serves one call after another."""

    def __init__(self, model: Backbone) -> None:
        self.model, self.cache = model, model.new_cache()

    def reset(self, *, free_memory: bool) -> None:
        self.cache.reset()
        if free_memory:
            self.model.backend.free_memory()
            self.cache.shrink()

    def step(
        self, lanes: Mapping[Needs, list[Lane]], cache_size: Callable[[int], int], trace: Trace
    ) -> None:
        """Give each lane its next choice, and those along its draft."""
        model, cache, needs = self.model, self.cache, list(lanes)
        with model.backend.active():
            with trace.phase("automaton"):
                saving = model.backend.costs.tokens_saved_per_hit(sum(map(len, lanes.values())))
                step = Step(list(lanes.values()), saving, model.in_lockstep)
                sources, runs = Runs(*step.encoder, causal=False), Runs(*step.decoder, causal=True)
                groups = step.choice_points
            if cache.slots.extent > cache.capacity:
                with trace.phase("schedule"):
                    cache.resize(RESERVED_SLOTS + cache_size(cache.slots.extent - RESERVED_SLOTS))
            if len(sources.tokens):
                with trace.phase("encode or prefill", len(sources.tokens)):
                    model.encode(sources, cache)
            with trace.forward(chain(*lanes.values()), runs):
                rows = [points.rows for points in groups]
                inputs = [
                    array for points in groups for array in _inputs(points, needs[points.group])
                ]
                states, uploaded = model.forward(
                    runs, cache, np.concatenate([_NO_ROWS, *rows]), inputs
                )
                choices = [
                    self._choose(hidden, points, needs[points.group], given, trace)
                    for hidden, points, given in zip(
                        states.split([*map(len, rows)]), groups, _in_threes(uploaded), strict=True
                    )
                ]
        with trace.phase("select"):  # only now does the host wait for the device
            tensors = [tensor for choice in choices for tensor in choice[:3]]
            downloaded = _in_threes(model.backend.download_all(tensors) if tensors else [])
            for points, arrays, choice in zip(groups, downloaded, choices, strict=True):
                points.record(*arrays, needs[points.group].samples, choice.logits)
            step.finish()

    def _choose(
        self,
        states: Tensor,
        points: ChoicePoints,
        needs: Needs,
        inputs: tuple[Tensor, Tensor, Tensor],
        trace: Trace,
    ) -> _Choices:
        backend, layer = self.model.backend, self.model.output_layer
        offsets, allowed, uniform = inputs
        edges = Edges(offsets, allowed, points.most_allowed) if points.most_allowed else None
        if edges and layer.weights and not needs.whole_row_entropy:
            with trace.phase("select"):
                logits, top = backend.select_allowed(states, layer.weights, edges, needs.top_tokens)
        else:
            logits = layer.logits(states)
            with trace.phase("select"):
                top = backend.select(logits, edges, needs.top_tokens, needs.whole_row_entropy)
        if not needs.sampler:
            kept = logits.unbind() if needs.keeps_logits else ()
            return _Choices(top.entropy, top.columns, top.log_probs, kept)
        with trace.phase("select"):
            if (k := needs.sampler.top_k) and k <= needs.top_tokens:  # no more passes over the row
                best = top.columns[:, :k], top.log_probs[:, :k]
                drawn, log_probs = sample_among(*best, uniform, needs.sampler)
            else:
                drawn, log_probs = sample(logits, edges, uniform, needs.sampler)
            tokens = torch.cat([top.columns, drawn], dim=1)
            return _Choices(top.entropy, tokens, torch.cat([top.log_probs, log_probs], dim=1))


def _inputs(points: ChoicePoints, needs: Needs) -> Arrays:
    """What choosing needs on the device: the allowed tokens in CSR form, and random numbers."""
    uniform = draws.uniform(points.draw_keys, needs.samples) if needs.sampler else _NO_DRAWS
    return points.offsets, points.allowed, uniform


def _in_threes(items: Sequence[Item]) -> Iterator[tuple[Item, Item, Item]]:
    return zip(items[::3], items[1::3], items[2::3], strict=True)
