"""LLaMA, Mistral, Qwen 2 and Qwen 3."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_engine.backends.base import Backend, Norm
from absa_engine.kernels import Heads, Rotation
from absa_engine.models.layers import feed_forward, output_layer
from absa_engine.models.transformer import Block, Stack, Transformer


def build(model: Any, backend: Backend) -> Transformer:
    config, body = model.config, model.model
    attention = body.layers[0].self_attn
    window = getattr(
        config if config.model_type == "mistral" else attention, "sliding_window", None
    )
    decoder = Stack(
        embed=body.embed_tokens,
        blocks=[_block(layer, backend) for layer in body.layers],
        final_norm=_norm(backend, body.norm),
        heads=Heads(
            config.num_attention_heads,
            config.num_key_value_heads,
            attention.head_dim,
            attention.scaling,
        ),
        dtype=backend.activation_dtype(body.norm.weight),
        position_bias=_sliding_window(window, model.device) if window else None,
        rotary=_rotary(body.rotary_emb),
    )
    return Transformer(
        backend,
        decoder,
        output_layer(backend, model.lm_head),
        max_positions=config.max_position_embeddings,
    )


def _block(layer: Any, backend: Backend) -> Block:
    attention, mlp = layer.self_attn, layer.mlp
    up, down = (
        backend.linear(mlp.gate_proj, mlp.up_proj),
        backend.linear(mlp.down_proj, after="gate"),
    )
    activation = F.silu if mlp.config.hidden_act == "silu" else mlp.act_fn
    has_head_norms = hasattr(attention, "q_norm")
    return Block(
        _norm(backend, layer.input_layernorm),
        backend.linear(attention.q_proj, attention.k_proj, attention.v_proj),
        backend.linear(attention.o_proj),
        _norm(backend, layer.post_attention_layernorm),
        feed_forward(up, backend.gate(activation), down),
        head_norms=(_norm(backend, attention.q_norm), _norm(backend, attention.k_norm))
        if has_head_norms
        else None,
    )


def _norm(backend: Backend, norm: Any) -> Norm:
    return backend.rms_norm(norm.weight, norm.variance_epsilon)


def _sliding_window(size: int, device: torch.device) -> Callable[[], Tensor]:
    bias = torch.zeros(2 * size + 1, 1, dtype=torch.float32, device=device)
    bias[0] = -torch.inf
    return lambda: bias


def _rotary(embedding: Any) -> Callable[[Tensor], Rotation]:
    frequencies, gain = embedding.inv_freq, embedding.attention_scaling

    def at(positions: Tensor) -> Rotation:
        angles = positions[:, None] * frequencies.float()
        return Rotation(angles.cos() * gain, angles.sin() * gain)

    return at
