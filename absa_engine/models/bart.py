"""BART, which normalises after each sublayer, and mBART, which does so before."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from absa_engine.backends.base import Backend, Norm
from absa_engine.kernels import Heads
from absa_engine.models.layers import feed_forward, output_layer
from absa_engine.models.transformer import Block, CrossAttention, Stack, Transformer


def build(model: Any, backend: Backend) -> Transformer:
    return Transformer(
        backend,
        encoder=_stack(model.model.encoder, backend),
        decoder=_stack(model.model.decoder, backend),
        output_layer=output_layer(backend, model.lm_head, model.final_logits_bias[0]),
        max_positions=model.config.max_position_embeddings,
    )


def _stack(stack: Any, backend: Backend) -> Stack:
    attention, table = stack.layers[0].self_attn, stack.embed_positions
    embedding_norm, dtype = (
        _norm(backend, stack.layernorm_embedding),
        backend.activation_dtype(stack.layernorm_embedding.weight),
    )
    norm_first = hasattr(stack, "layer_norm")

    def add_positions(embedded: Tensor, positions: Tensor) -> Tensor:
        positional = F.embedding(positions + table.offset, table.weight)
        return embedding_norm((embedded + positional).float())

    return Stack(
        embed=stack.embed_tokens,
        add_positions=add_positions,
        blocks=[_block(layer, backend) for layer in stack.layers],
        final_norm=_norm(backend, stack.layer_norm)
        if norm_first
        else lambda x, _=None: x.to(dtype),
        heads=Heads(
            attention.num_heads, attention.num_heads, attention.head_dim, attention.scaling
        ),
        dtype=dtype,
        norm_first=norm_first,
    )


def _block(layer: Any, backend: Backend) -> Block:
    attention, cross = layer.self_attn, None
    if source := getattr(layer, "encoder_attn", None):
        cross = CrossAttention(
            _norm(backend, layer.encoder_attn_layer_norm),
            backend.linear(source.q_proj),
            backend.linear(source.k_proj, source.v_proj),
            backend.linear(source.out_proj),
        )
    return Block(
        _norm(backend, layer.self_attn_layer_norm),
        backend.linear(attention.q_proj, attention.k_proj, attention.v_proj),
        backend.linear(attention.out_proj),
        _norm(backend, layer.final_layer_norm),
        feed_forward(backend.linear(layer.fc1), layer.activation_fn, backend.linear(layer.fc2)),
        cross,
    )


def _norm(backend: Backend, norm: Any) -> Norm:
    return backend.layer_norm(norm.weight, norm.bias, norm.eps)
