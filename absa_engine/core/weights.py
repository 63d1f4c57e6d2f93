"""Gives the loop its runner: over copies of a model's weights, or over the live ones."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from absa_engine import backends
from absa_engine.backends.base import Backend, Weights
from absa_engine.backends.linear import is_plain_lora
from absa_engine.core.runner import Runner
from absa_engine.models.deviations import deviation
from absa_engine.models.families import build_backbone
from absa_engine.models.generic import GenericModel
from absa_engine.models.sharding import input_device, is_sharded, reshard
from absa_engine.models.wrappers import all_modules, unwrap, without_dropout


class FrozenWeights:
    """They keep their cache between calls."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def in_use(self) -> AbstractContextManager[object]:
        return torch.inference_mode()

    def current_runner(self) -> Runner:
        return self._runner

    def release(self) -> None:
        """No call is left."""


class LiveWeights:
    """A caller's model, which is read again whenever a call joins, and left as it was."""

    def __init__(self, model: Any, *, graphs: bool) -> None:
        self.model, self._graphs = model, graphs
        self._runner: Runner | None = None
        self._layout: list[object] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        # Tensors outlast the call, and one made in a caller's inference mode is of no later use.
        with torch.inference_mode(False), torch.no_grad(), without_dropout(self.model):
            try:
                yield
            finally:
                if not self._has_our_forward() and is_sharded(self.model):
                    self._wait_for_ranks()

    def current_runner(self) -> Runner:
        """An optimiser updates weights in place, so a runner serves until one of them moves."""
        runner, layout = self._runner, _layout(self.model)
        if runner is None or layout != self._layout:
            self._runner = runner = None  # so that two sets of graphs are never held at once
        elif self._is_up_to_date(runner):
            runner.cache.slots.forget_prefix()
            return runner
        backbone = build_backbone(self.model, runner.model.backend if runner else self._backend())
        if runner is None or type(backbone) is not type(runner.model):
            runner = Runner(backbone)
        elif not isinstance(backbone, GenericModel):  # which copies nothing, and holds K/V
            runner.model = backbone
        runner.cache.slots.forget_prefix()
        self._runner, self._layout = runner, layout
        return runner

    def release(self) -> None:
        """Give the cache's memory back. Only graphs are worth keeping."""
        if self._graphs and self._runner and self._has_our_forward():
            self._runner.cache.shrink()
        else:
            self._runner = None

    def frozen(self, weights: Weights) -> FrozenWeights:
        return FrozenWeights(Runner(build_backbone(self.model, self._backend(weights))))

    def _has_our_forward(self) -> bool:
        return self._runner is not None and not isinstance(self._runner.model, GenericModel)

    def _is_up_to_date(self, runner: Runner) -> bool:
        """Building a large model's backbone again would take as long as a GPU takes to decode."""
        may_be = self._has_our_forward() and not runner.model.backend.copies_norms
        return may_be and not deviation(unwrap(self.model))

    def _wait_for_ranks(self) -> None:
        runner = self._runner or self.current_runner()
        assert isinstance(runner.model, GenericModel)
        with runner.model.backend.active():
            runner.model.own_forward.wait_for_ranks()
        reshard(self.model)

    def _backend(self, weights: Weights = "live") -> Backend:
        model = unwrap(self.model)
        graphs = self._graphs and all(map(_can_be_captured, all_modules(model)))
        device = input_device(model)
        return backends.backend_class(device)(device, weights, graphs=graphs)


def _layout(model: Any) -> list[object]:
    """All that a cache or a graph depends on: where the weights lie, adapters and autocast."""
    model = unwrap(model)
    device = input_device(model)
    autocasts = backends.backend_class(device).follows_autocast(device)
    layout: list[object] = [repr(vars(model.config)), autocasts]
    for module in all_modules(model):
        layout.append(type(module))
        if hasattr(type(module), "active_adapters") and is_plain_lora(module):
            layout.append((*module.active_adapters, *module.scaling.items()))
        for weight in (*module._parameters.values(), *module._buffers.values()):
            if weight is not None and type(weight) in (torch.nn.Parameter, torch.Tensor):
                layout.append((weight.data_ptr(), weight.dtype, weight.shape))
    return layout


def _can_be_captured(module: torch.nn.Module) -> bool:
    """Other libraries' layers and tensors may read values on the host."""
    weights = (*module._parameters.values(), *module._buffers.values())
    is_known = type(module).__module__.startswith(("torch.", "transformers."))
    return (is_known or is_plain_lora(module)) and all(
        weight is None or type(weight) in (torch.nn.Parameter, torch.Tensor) for weight in weights
    )
