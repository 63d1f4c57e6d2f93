"""What lies between a model's GEMMs: norms and gates."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_GATE_BLOCK = 1024


@triton.jit
def norm_kernel(
    stream: tl.tensor,
    update: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    epsilon: tl.tensor,
    factor: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    columns = tl.arange(0, BLOCK)
    inside, row = columns < WIDTH, tl.program_id(0).to(tl.int64) * WIDTH + columns
    x = tl.load(stream + row, inside, 0.0)
    if update is not None:
        x += tl.load(update + row, inside, 0.0).to(tl.float32)
        tl.store(stream + row, x, inside)
    if bias is not None:
        x = tl.where(inside, x - tl.sum(x, axis=0) / WIDTH, 0.0)
    x *= factor / tl.sqrt(tl.sum(x * x, axis=0) / WIDTH + epsilon)
    x *= tl.load(weight + columns, inside).to(tl.float32)
    if bias is not None:
        x += tl.load(bias + columns, inside).to(tl.float32)
    tl.store(out + row, x, inside)


@triton.jit
def gate_kernel(
    both: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr, GELU: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    row, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < WIDTH
    x = tl.load(both + 2 * row * WIDTH + columns, inside).to(tl.float32)
    value = tl.load(both + (2 * row + 1) * WIDTH + columns, inside).to(tl.float32)
    # GELU's (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
    slope = 1.5957691216057308 * (x + 0.044715 * x * x * x) if GELU else x
    tl.store(out + row * WIDTH + columns, x * tl.sigmoid(slope) * value, inside)


def norm(
    weight: Tensor,
    bias: Tensor | None,
    epsilon: float,
    factor: float,
    stream: Tensor,
    update: Tensor | None = None,
) -> Tensor:
    """LayerNorm, or RMSNorm if there is no bias, after adding `update` to `stream` in place."""
    assert update is None or stream.is_contiguous()
    width, block = len(weight), triton.next_power_of_2(len(weight))
    out = torch.empty(stream.shape, dtype=weight.dtype, device=stream.device)
    norm_kernel[(stream.numel() // width,)](
        stream.contiguous(),
        None if update is None else update.contiguous(),
        weight,
        bias,
        out,
        epsilon,
        factor,
        WIDTH=width,
        BLOCK=block,
        num_warps=min(max(block // 256, 1), 8),
    )
    return out


def gate(both: Tensor, *, gelu: bool) -> Tensor:
    """From [tokens, 2 * width]: SiLU, or GELU in its tanh form, of one half times the other."""
    tokens, width = len(both), both.shape[1] // 2
    out = both.new_empty((tokens, width))
    gate_kernel[(tokens, triton.cdiv(width, _GATE_BLOCK))](
        both.contiguous(), out, WIDTH=width, GELU=gelu, BLOCK=_GATE_BLOCK
    )
    return out
