"""The LLaMA architecture."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from absa_engine.models.attention import Heads
from absa_engine.models.linear import Binder, OutputLayer
from absa_engine.models.transformer import (
    Block,
    Function,
    Rotary,
    Stack,
    Transformer,
    feed_forward,
    rms_norm,
)

# The other kinds change their frequencies with the longest sequence in the batch.
_FIXED_ROPE_TYPES = ("default", "linear", "llama3", "yarn")


def build(model: Any, bind: Binder) -> Transformer:
    config, body = model.config, model.model
    attention = body.layers[0].self_attn
    decoder = Stack(
        embed=body.embed_tokens,
        blocks=[_block(layer, bind) for layer in body.layers],
        final_norm=_norm(body.norm),
        heads=Heads(
            config.num_attention_heads,
            config.num_key_value_heads,
            attention.head_dim,
            attention.scaling,
        ),
        dtype=body.norm.weight.dtype,
        rotary=_rotary(body.rotary_emb),
    )
    return Transformer(
        decoder,
        OutputLayer(model.lm_head),
        model.device,
        config.vocab_size,
        max_positions=config.max_position_embeddings,
    )


def _block(layer: Any, bind: Binder) -> Block:
    attention, mlp = layer.self_attn, layer.mlp
    return Block(
        _norm(layer.input_layernorm),
        bind(attention.q_proj, attention.k_proj, attention.v_proj),
        bind(attention.o_proj),
        _norm(layer.post_attention_layernorm),
        feed_forward(bind(mlp.gate_proj, mlp.up_proj), mlp.act_fn, bind(mlp.down_proj), gated=True),
    )


def _norm(norm: Any) -> Function:
    return rms_norm(norm.weight, norm.variance_epsilon)


def _rotary(embedding: Any) -> Rotary:
    if embedding.rope_type not in _FIXED_ROPE_TYPES:
        raise ValueError(
            f"The rope type {embedding.rope_type!r} is not supported. "
            f"Supported types: {', '.join(_FIXED_ROPE_TYPES)}."
        )
    frequencies, gain = embedding.inv_freq.float(), embedding.attention_scaling

    def at(positions: Tensor) -> Callable[[Tensor], Tensor]:
        angles = positions[:, None, None] * frequencies
        cos, sin = angles.cos() * gain, angles.sin() * gain
        cos, sin = torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)

        def rotate(heads: Tensor) -> Tensor:
            swapped = heads.roll(len(frequencies), dims=-1)
            return heads.mul_(cos).addcmul_(swapped, sin)

        return rotate

    return at
