"""Several arrays in one copy, since a small copy costs as much as a kernel, whatever its size."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from absa_engine.backends.batch import Arrays

_ALIGNMENT = 16  # in bytes. Triton compiles a kernel anew for a tensor that is aligned less well.
_TORCH_TYPES: dict[np.dtype[Any], torch.dtype] = {
    np.dtype(np.int32): torch.int32,
    np.dtype(np.int64): torch.int64,
    np.dtype(np.float32): torch.float32,
}
_NUMPY_TYPES = {ours: theirs for theirs, ours in _TORCH_TYPES.items()}


def upload(arrays: Arrays, device: torch.device) -> list[Tensor]:
    """From pinned memory, the host need not wait for the work that the GPU has queued."""
    sizes = [values.nbytes + -values.nbytes % _ALIGNMENT for values in arrays]
    *starts, total = accumulate(sizes, initial=0)
    is_gpu = device.type == "cuda"  # or else the kernels run in Triton's interpreter
    staged = torch.empty(total, dtype=torch.uint8, device="cpu", pin_memory=is_gpu)
    memory = staged.numpy()
    for values, start in zip(arrays, starts, strict=True):
        np.ndarray(values.shape, values.dtype, memory, start)[...] = values
    sent = staged.to(device, non_blocking=True)
    return [
        sent[start : start + values.nbytes].view(_TORCH_TYPES[values.dtype]).view(values.shape)
        for values, start in zip(arrays, starts, strict=True)
    ]


def download(tensors: Sequence[Tensor]) -> Arrays:
    """This waits for the GPU."""
    parts = [tensor.reshape(-1).view(torch.uint8) for tensor in tensors]
    memory = torch.cat(parts).cpu().numpy()
    starts = accumulate(map(len, parts), initial=0)
    return [
        np.require(np.ndarray(tensor.shape, _NUMPY_TYPES[tensor.dtype], memory, start), None, "A")
        for tensor, start in zip(tensors, starts, strict=False)
    ]
