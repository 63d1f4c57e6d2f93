"""The layers that every family builds from a back end's parts."""

from typing import NamedTuple

from torch import Tensor, nn

from absa_engine.backends.base import Backend
from absa_engine.backends.batch import Function
from absa_engine.backends.linear import is_plain
from absa_engine.kernels import OutputWeights


def feed_forward(up: Function, activation: Function, down: Function) -> Function:
    return lambda x: down(activation(up(x)))


class OutputLayer(NamedTuple):
    logits: Function  # from [rows, width] to [rows, vocabulary]
    weights: OutputWeights | None  # from which the logits of a few tokens can be had, if any


def output_layer(backend: Backend, layer: nn.Module, bias: Tensor | None = None) -> OutputLayer:
    """`bias` is added to the layer's outputs."""
    whole = backend.live_linear(layer)
    weights = OutputWeights(layer.weight, bias) if is_plain(layer) and layer.bias is None else None
    return OutputLayer(whole if bias is None else lambda x: whole(x).add_(bias), weights)
