"""The product that follows a ReLU, on the CPU.

In a trained T5 about one activation in thirty is not zero. Summing the weights of those alone
takes a third of the time of a GEMM. It reads the activations on the host, so it is not for GPUs.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_DENSEST = 0.12  # beyond this share of activations, a GEMM is faster


def product(by_input: Tensor, dense: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`x @ by_input`, for contiguous fp32 tensors. `dense` computes the same."""
    values, width = x.numpy().reshape(-1), x.shape[1]
    found = _true_places(values != 0)
    if len(found) > _DENSEST * len(values):
        return dense(x)
    starts = found.searchsorted(np.arange(0, len(values), width))
    # NumPy divides with vector instructions, but does not take remainders with them.
    bags = found - found // width * width, starts, values.take(found)
    inputs, offsets, factors = map(torch.from_numpy, bags)
    return torch.embedding_bag(by_input, inputs, offsets, per_sample_weights=factors)[0]


def _true_places(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """As `flatnonzero`, in half its time: eight flags are tested at once."""
    words = mask.view(np.uint64)
    filled = (words != 0).nonzero()[0]
    within = words.take(filled).view(np.bool_).nonzero()[0]
    return filled.take(within >> 3) << 3 | within & 7
