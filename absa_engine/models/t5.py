"""T5, Flan-T5 and mT5."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from absa_engine.backends.base import Backend, Norm, gelu_tanh
from absa_engine.backends.batch import Function
from absa_engine.kernels import Heads
from absa_engine.models.layers import feed_forward, output_layer
from absa_engine.models.transformer import Block, CrossAttention, Stack, Transformer

_FUSED_ACTIVATIONS: dict[str, Function] = {"gelu_new": gelu_tanh, "relu": torch.relu_}


def build(model: Any, backend: Backend) -> Transformer:
    config = model.config
    scaled = getattr(config, "scale_decoder_outputs", False)  # mT5 never scales
    return Transformer(
        backend,
        encoder=_stack(model.encoder, config, backend, 1.0),
        decoder=_stack(model.decoder, config, backend, config.d_model**-0.5 if scaled else 1.0),
        output_layer=output_layer(backend, model.lm_head),
    )


def _stack(stack: Any, config: Any, backend: Backend, output_factor: float) -> Stack:
    return Stack(
        embed=stack.embed_tokens,
        blocks=[_block(block, config, backend) for block in stack.block],
        final_norm=_norm(backend, stack.final_layer_norm, output_factor),
        heads=Heads(config.num_heads, config.num_heads, config.d_kv, scale=1.0),
        dtype=backend.activation_dtype(stack.final_layer_norm.weight),
        position_bias=_position_bias(stack.block[0].layer[0].SelfAttention),
    )


def _block(block: Any, config: Any, backend: Backend) -> Block:
    first, *middle, last = block.layer
    attention, dense = first.SelfAttention, last.DenseReluDense
    up = backend.linear(dense.wi_0, dense.wi_1) if config.is_gated_act else backend.linear(dense.wi)
    activation = _FUSED_ACTIVATIONS.get(config.dense_act_fn, dense.act)
    if config.is_gated_act:
        activation = backend.gate(activation)
    down = backend.linear(dense.wo, after="gate" if config.is_gated_act else config.dense_act_fn)
    return Block(
        _norm(backend, first.layer_norm),
        backend.linear(attention.q, attention.k, attention.v),
        backend.linear(attention.o, after="attention"),
        _norm(backend, last.layer_norm),
        feed_forward(up, activation, down),
        _cross_attention(middle[0], backend) if middle else None,
    )


def _cross_attention(layer: Any, backend: Backend) -> CrossAttention:
    attention = layer.EncDecAttention
    return CrossAttention(
        _norm(backend, layer.layer_norm),
        backend.linear(attention.q),
        backend.linear(attention.k, attention.v),
        backend.linear(attention.o, after="attention"),
    )


def _norm(backend: Backend, norm: Any, factor: float = 1.0) -> Norm:
    return backend.rms_norm(norm.weight, norm.variance_epsilon, factor)


def _position_bias(attention: Any) -> Callable[[], Tensor]:
    """The bias depends on the distance alone, and no longer changes beyond the largest one."""
    reach, table = attention.relative_attention_max_distance, attention.relative_attention_bias
    buckets = attention._relative_position_bucket(
        torch.arange(-reach, reach + 1, device=table.weight.device),
        bidirectional=not attention.is_decoder,
        num_buckets=attention.relative_attention_num_buckets,
        max_distance=reach,
    )
    return partial(table, buckets)
