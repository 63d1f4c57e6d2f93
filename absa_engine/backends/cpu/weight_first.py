"""Products with unpacked fp32 weights as the left operand, for processors without AVX-512.

There MKL is as fast this way round as oneDNN is with a packed copy, which a live model cannot have.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from absa_engine.backends.batch import Function
from absa_engine.backends.cpu import onednn
from absa_engine.backends.linear import Factors

COLUMNS = 16  # that MKL's kernel takes at a time


def side_by_side(layers: Sequence[Factors]) -> Function:
    """The result is left transposed in memory, since most of its readers do as well with that."""
    ends = list(accumulate(len(layer.weight) for layer in layers))

    def forward(x: Tensor) -> Tensor:
        # For a few tokens MKL has a kernel that is three times as fast, if each is contiguous.
        columns = (x.contiguous() if x.shape[0] < COLUMNS else x).T
        result = x.new_empty(ends[-1], x.shape[0])
        for (weight, bias, adapters), rows in zip(layers, result.tensor_split(ends), strict=False):
            torch.mm(weight, columns, out=rows)
            for down, up, scale in adapters:
                rows.addmm_(up, torch.mm(down, columns), alpha=scale)
            if bias is not None:
                rows.add_(bias[:, None])
        return result.T

    return forward


def output_layer(weight: Tensor, bias: Tensor | None) -> Function:
    """Its rows must be contiguous, and transposing many would cost more than it saves."""
    usual = onednn.dense(weight, bias)

    def forward(x: Tensor) -> Tensor:
        if len(x) > 2 * COLUMNS:
            return usual(x)
        product = onednn.dense(x.float().contiguous(), None)(weight).T.contiguous()
        return product if bias is None else product.add_(bias)

    return forward
