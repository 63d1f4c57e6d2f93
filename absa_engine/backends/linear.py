"""Reads a model's linear layers: plain ones, LoRA over them, and bitsandbytes' 4-bit ones."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeGuard

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from absa_engine.backends.batch import Function

# Makes the function of a weight and a bias. It keeps those tensors, and copies neither.
Dense = Callable[[Tensor, Tensor | None], Function]

_LORA_LAYERS = (
    "peft.tuners.lora.layer.Linear",
    "peft.tuners.lora.bnb.Linear4bit",
    "peft.tuners.lora.bnb.Linear8bitLt",
)


class Factors(NamedTuple):
    """A layer that is no more than these tensors."""

    weight: Tensor
    bias: Tensor | None
    adapters: Sequence[tuple[Tensor, Tensor, float]]  # LoRA's down and up weights, and its scale


def dense(weight: Tensor, bias: Tensor | None) -> Function:
    return lambda x: F.linear(x.to(weight.dtype), weight, bias)


def live(layer: nn.Module, dense: Dense) -> Function:
    """Reads the layer's weights on every call."""
    if is_plain(layer):
        return dense(layer.weight, layer.bias)
    if is_plain_lora(layer):
        return _lora(layer, dense)
    if _is_a(layer, "bitsandbytes.nn.modules.Linear4bit") and not _is_hooked(layer):
        return partial(_four_bit, layer)
    weight = getattr(layer, "weight", None)
    if isinstance(weight, Tensor) and weight.dtype == torch.float32:
        return lambda x: layer(x.float())  # a half-precision T5 keeps some layers in fp32
    return layer


def factors(layer: Any, dtype: torch.dtype) -> Factors | None:
    """Of a plain layer or of plain LoRA over one, if all have this dtype."""
    base, adapters = (layer.base_layer, _adapters(layer)) if is_plain_lora(layer) else (layer, [])
    parts = [part for down, up, _ in adapters for part in (down, up)]
    if not all(is_plain(part) and part.weight.dtype == dtype for part in (base, *parts)):
        return None
    if any(part.bias is not None for part in parts):
        return None
    return Factors(base.weight, base.bias, [(a.weight, b.weight, s) for a, b, s in adapters])


def fused_weights(layers: Sequence[Any]) -> tuple[Tensor, Tensor | None]:
    """Of plain layers, as those of one layer with their outputs side by side."""

    def fused(parts: list[Tensor]) -> Tensor:
        return (parts[0] if len(parts) == 1 else torch.cat(parts)).detach()

    weights, biases = [layer.weight for layer in layers], [layer.bias for layer in layers]
    return fused(weights), None if biases[0] is None else fused(biases)


def make_views(layers: Sequence[Any], fused_weight: Tensor) -> None:
    """Let each layer read its part of the fused weight, which frees its own."""
    parts = fused_weight.split([len(layer.weight) for layer in layers])
    for layer, part in zip(layers, parts, strict=True):
        layer.weight.data = part


def is_plain(layer: nn.Module) -> TypeGuard[nn.Linear]:
    """Whether the layer is no more than its weight and bias."""
    return type(layer) is nn.Linear and type(layer.weight) is nn.Parameter and not _is_hooked(layer)


def is_plain_lora(layer: Any) -> bool:
    return _is_a(layer, *_LORA_LAYERS) and not (
        layer.merged or layer.disable_adapters or layer.lora_variant or _is_hooked(layer)
    )


def _is_hooked(layer: nn.Module) -> bool:
    return bool(layer._forward_hooks or layer._forward_pre_hooks)


def _is_a(layer: nn.Module, *classes: str) -> bool:
    """By name, so that a library is not imported just to find that it is not in use."""
    return f"{type(layer).__module__}.{type(layer).__name__}" in classes


def _four_bit(layer: Any, x: Tensor) -> Tensor:
    """The layer's forward may repack its weights on the CPU, and then they cannot train."""
    from bitsandbytes import matmul_4bit

    dtype, weight = layer.compute_dtype or x.dtype, layer.weight
    bias = None if layer.bias is None else layer.bias.to(dtype)
    return matmul_4bit(x.to(dtype), weight.t(), weight.quant_state, bias=bias).to(x.dtype)


def _adapters(layer: Any) -> list[tuple[Any, Any, float]]:
    names = (name for name in layer.active_adapters if name in layer.lora_A)
    return [(layer.lora_A[name], layer.lora_B[name], layer.scaling[name]) for name in names]


def _lora(layer: Any, dense: Dense) -> Function:
    """PEFT's forward would not run the base layer, which is most of the work, on `dense`."""
    base = live(layer.base_layer, dense)
    adapters = [(live(down, dense), live(up, dense), scale) for down, up, scale in _adapters(layer)]

    def forward(x: Tensor) -> Tensor:
        result = base(x)
        for down, up, scale in adapters:
            result.add_(up(down(x)), alpha=scale)
        return result

    return forward
