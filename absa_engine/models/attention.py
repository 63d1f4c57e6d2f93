"""Attention of packed queries to keys that are fetched by slot."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_engine.models.batch import Plan

# From key position minus query position, [runs, queries, keys], to [runs, heads, queries, keys].
PositionBias = Callable[[Tensor], Tensor]


class Heads(NamedTuple):
    query: int
    key: int
    dim: int
    scale: float


class Attention:
    """One forward's masks, which all its layers share.

    Query heads that share a key head are laid out as more queries of that head. On the CPU that
    is up to 1.6 times as fast as `enable_gqa`.
    """

    def __init__(
        self,
        plan: Plan,
        positions: Tensor,
        heads: Heads,
        dtype: torch.dtype,
        bias: PositionBias | None = None,
    ) -> None:
        self._plan, self._heads = plan, heads
        self._masks = []
        for group in plan.groups:
            key_positions = torch.arange(group.keys.shape[1], device=positions.device)
            hidden = key_positions >= group.visible[:, None, :, None]
            scores = bias(key_positions - positions[group.queries][..., None]) if bias else 0.0
            mask = torch.where(hidden, -torch.inf, scores).to(dtype).contiguous()
            if heads.query > heads.key:
                mask = mask.repeat_interleave(heads.query // heads.key, dim=2)
            self._masks.append(mask)

    def __call__(self, queries: Tensor, keys_values: Tensor) -> Tensor:
        """[tokens, heads, dim] and [slots, 2, key heads, dim] to [tokens, heads * dim]."""
        heads, outputs = self._heads, []
        for group, mask in zip(self._plan.groups, self._masks, strict=True):
            runs, length = group.queries.shape
            query = queries.index_select(0, group.queries.view(-1))
            query = query.view(runs, length, heads.key, -1).transpose(1, 2)
            fetched = keys_values.index_select(0, group.keys.view(-1))
            key, value = fetched.view(runs, -1, 2, heads.key, heads.dim).permute(2, 0, 3, 1, 4)
            output = F.scaled_dot_product_attention(
                query.reshape(runs, heads.key, -1, heads.dim), key, value, mask, scale=heads.scale
            )
            output = output.reshape(runs, heads.key, length, -1).transpose(1, 2)
            outputs.append(output.reshape(runs * length, -1))
        padded = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        return padded.index_select(0, self._plan.order)
