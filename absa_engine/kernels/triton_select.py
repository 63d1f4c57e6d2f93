"""`select` as one Triton kernel, a program for each row. It can compute the allowed logits too.

With m the largest logit so far, the kernel keeps Z = sum exp(x - m) and S = sum exp(x - m) (x - m).
The entropy is log Z - S / Z, and a log-probability is x - m - log Z. When m grows by d, the sums
become exp(-d) Z and exp(-d) (S - d Z). Keeping x - m in S, and not x, avoids cancellation when
the logits are large. Terms at -inf are left out by hand, since 0 * -inf is NaN.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from absa_engine.kernels.types import Edges, OutputWeights, Selection

_ROW_BLOCK = 4096
_EDGE_BLOCK = 512
_PRODUCT_BLOCK = 16, 256  # rows of the output layer, and columns of those, that are read at once


@triton.jit
def _accumulate(
    x: tl.tensor, peak: tl.tensor, total: tl.tensor, moment: tl.tensor
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    new_peak = tl.maximum(peak, tl.max(x, axis=0))
    origin = tl.where(new_peak == -float("inf"), 0.0, new_peak)
    drop = tl.where(peak == -float("inf"), 0.0, peak - origin)
    shifted = x - origin
    weight = tl.exp(shifted)
    spread = weight * tl.where(shifted == -float("inf"), 0.0, shifted)
    moment = tl.exp(drop) * (moment + drop * total) + tl.sum(spread, axis=0)
    total = tl.exp(drop) * total + tl.sum(weight, axis=0)
    return new_peak, total, moment


@triton.jit
def _keep_best(
    x: tl.tensor, columns: tl.tensor, best: tl.tensor, best_columns: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Swap a block's values in for the worst kept ones, for as long as they are better.

    Columns ascend from block to block, so a strict comparison lets the lowest win a tie.
    """
    top = tl.max(x, axis=0)
    worst = tl.min(best, axis=0)
    while top > worst:
        column = tl.min(tl.where(x == top, columns, 2147483647), axis=0)
        last = tl.max(tl.where(best == worst, best_columns, -2147483647), axis=0)
        evicted = best_columns == last
        best = tl.where(evicted, top, best)
        best_columns = tl.where(evicted, column, best_columns)
        x = tl.where(columns == column, -float("inf"), x)
        top = tl.max(x, axis=0)
        worst = tl.min(best, axis=0)
    return best, best_columns


@triton.jit
def _products(
    state: tl.tensor,
    weight: tl.tensor,
    tokens: tl.tensor,
    wanted: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    WIDTH_BLOCK: tl.constexpr,
) -> tl.tensor:
    """One hidden state times the output layer's rows for a block of tokens."""
    sums = tl.zeros([BLOCK, WIDTH_BLOCK], tl.float32)
    for first in range(0, WIDTH, WIDTH_BLOCK):
        dims = (first + tl.arange(0, WIDTH_BLOCK))[None, :]
        at = weight + tokens.to(tl.int64)[:, None] * WIDTH + dims
        rows = tl.load(at, wanted[:, None] & (dims < WIDTH), 0.0)
        sums += tl.load(state + dims, dims < WIDTH, 0.0).to(tl.float32) * rows.to(tl.float32)
    return tl.sum(sums, axis=1)


@triton.jit
def select_kernel(
    logits: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    row_width: tl.tensor,
    edge_offsets: tl.tensor,
    edge_columns: tl.tensor,
    hidden: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    out_columns: tl.tensor,
    out_log_probs: tl.tensor,
    out_entropy: tl.tensor,
    k: tl.tensor,
    WHOLE_ROW_ENTROPY: tl.constexpr,
    K_BLOCK: tl.constexpr,
    BLOCK: tl.constexpr,
    WIDTH: tl.constexpr,
    WIDTH_BLOCK: tl.constexpr,
) -> None:
    """Given `hidden`, it does not read `logits`, but writes one for each edge there."""
    row = tl.program_id(0).to(tl.int64)
    logits += row * row_stride
    lanes = tl.arange(0, BLOCK)
    ranks = tl.arange(0, K_BLOCK)
    if edge_offsets is not None:
        start = tl.load(edge_offsets + row).to(tl.int32)
        end = tl.load(edge_offsets + row + 1).to(tl.int32)
    else:
        start = tl.zeros([], tl.int32)
        end = row_width

    peak = tl.full([], -float("inf"), tl.float32)
    total = tl.zeros([], tl.float32)
    moment = tl.zeros([], tl.float32)
    # Empty entries have distinct negative columns, and entries past k are never the worst.
    best = tl.where(ranks < k, -float("inf"), float("inf")).to(tl.float32)
    best_columns = -1 - ranks
    while start < end:
        columns = start + lanes
        inside = columns < end
        if edge_offsets is not None:
            columns = tl.load(edge_columns + columns, mask=inside, other=0).to(tl.int32)
        if hidden is None:
            x = tl.load(logits + columns * column_stride, mask=inside, other=0.0).to(tl.float32)
        else:
            x = _products(hidden + row * WIDTH, weight, columns, inside, WIDTH, BLOCK, WIDTH_BLOCK)
            if bias is not None:
                x += tl.load(bias + columns, mask=inside, other=0.0).to(tl.float32)
            tl.store(logits + start + lanes, x, mask=inside)
        x = tl.where(inside, x, -float("inf"))
        peak, total, moment = _accumulate(x, peak, total, moment)
        best, best_columns = _keep_best(
            tl.where(x == x, x, -float("inf")), columns, best, best_columns
        )
        start += BLOCK
    log_total = tl.log(total)
    entropy = log_total - moment / total

    if WHOLE_ROW_ENTROPY:
        row_peak = tl.full([], -float("inf"), tl.float32)
        row_total = tl.zeros([], tl.float32)
        row_moment = tl.zeros([], tl.float32)
        done = tl.zeros([], tl.int32)
        while done < row_width:
            in_row = done + lanes < row_width
            y = tl.load(logits + (done + lanes) * column_stride, mask=in_row, other=0.0)
            y = tl.where(in_row, y.to(tl.float32), -float("inf"))
            row_peak, row_total, row_moment = _accumulate(y, row_peak, row_total, row_moment)
            done += BLOCK
        entropy = tl.where(entropy == entropy, tl.log(row_total) - row_moment / row_total, entropy)
    tl.store(out_entropy + row, entropy)

    # The kept values are in no order. Each one's rank is the number that beat it.
    beats = (best[None, :] > best[:, None]) | (
        (best[None, :] == best[:, None]) & (best_columns[None, :] < best_columns[:, None])
    )
    out = row * k + tl.sum((beats & (ranks[None, :] < k)).to(tl.int32), axis=1)
    found = best_columns >= 0
    tl.store(out_columns + out, tl.where(found, best_columns, -1), mask=ranks < k)
    log_probs = tl.where(found, best - peak - log_total, -float("inf"))
    tl.store(out_log_probs + out, log_probs, mask=ranks < k)


def select(logits: Tensor, edges: Edges | None, k: int, whole_row_entropy: bool) -> Selection:
    block = _ROW_BLOCK if edges is None or whole_row_entropy else _EDGE_BLOCK
    return _launch(logits, edges, k, whole_row_entropy and edges is not None, block)


def select_allowed(
    hidden: Tensor, output: OutputWeights, edges: Edges, k: int
) -> tuple[Tensor, Selection]:
    """From hidden states, [rows, width]. Also returns the allowed tokens' logits, [edges]."""
    logits = hidden.new_empty(len(edges.columns), dtype=torch.float32)
    factors = hidden.contiguous(), output.weight.contiguous(), output.bias
    # Every row's program writes to its own stretch of that one list.
    as_rows = logits.expand(len(hidden), -1)
    return logits, _launch(as_rows, edges, k, False, _PRODUCT_BLOCK[0], *factors)


def _launch(
    logits: Tensor,
    edges: Edges | None,
    k: int,
    whole_row_entropy: bool,
    block: int,
    hidden: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
) -> Selection:
    rows, width = logits.shape
    selection = Selection(
        logits.new_empty((rows, k), dtype=torch.int64),
        logits.new_empty((rows, k), dtype=torch.float32),
        logits.new_empty(rows, dtype=torch.float32),
    )
    with torch.cuda.device_of(logits):  # Triton launches on the current device
        select_kernel[(rows,)](
            logits,
            *logits.stride(),
            width if hidden is None else 0,  # Triton would compile anew as the edges' count varies
            edges.offsets if edges else None,
            edges.columns if edges else None,
            hidden,
            weight,
            bias,
            *selection,
            k,
            WHOLE_ROW_ENTROPY=whole_row_entropy,
            K_BLOCK=triton.next_power_of_2(max(k, 2)),
            BLOCK=block,
            WIDTH=0 if hidden is None else hidden.shape[1],
            WIDTH_BLOCK=_PRODUCT_BLOCK[1],
        )
    return selection
