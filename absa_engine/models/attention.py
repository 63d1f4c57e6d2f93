"""Attention of packed queries to keys that are fetched by slot."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_engine.models.batch import Plan

# From key position minus query position, [runs, queries, keys], to [runs, heads, queries, keys].
PositionBias = Callable[[Tensor], Tensor]


class Attention:
    """One forward's masks, which all its layers share."""

    def __init__(
        self,
        plan: Plan,
        positions: Tensor,
        bias: PositionBias | None,
        scale: float,
        dtype: torch.dtype,
    ) -> None:
        self._plan, self._scale = plan, scale
        self._masks = []
        for group in plan.groups:
            key_positions = torch.arange(group.keys.shape[1], device=positions.device)
            hidden = key_positions >= group.visible[:, None, :, None]
            scores = bias(key_positions - positions[group.queries][..., None]) if bias else 0.0
            self._masks.append(torch.where(hidden, -torch.inf, scores).to(dtype).contiguous())

    def __call__(self, queries: Tensor, keys_values: Tensor) -> Tensor:
        """[tokens, heads, dim] and [slots, 2, kv_heads, dim] to [tokens, heads * dim]."""
        _, heads, dim = queries.shape
        outputs = []
        for group, mask in zip(self._plan.groups, self._masks, strict=True):
            fetched = _fetch(keys_values, group.keys).permute(2, 0, 3, 1, 4)
            output = F.scaled_dot_product_attention(
                _fetch(queries, group.queries).transpose(1, 2),
                fetched[0],
                fetched[1],
                mask,
                scale=self._scale,
                enable_gqa=heads != keys_values.shape[2],
            )
            outputs.append(output.transpose(1, 2).reshape(-1, heads * dim))
        padded = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        return padded.index_select(0, self._plan.order)


def _fetch(rows: Tensor, index: Tensor) -> Tensor:
    return rows.index_select(0, index.view(-1)).unflatten(0, index.shape)
