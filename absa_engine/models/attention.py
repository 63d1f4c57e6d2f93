"""Attention of packed queries to keys that are fetched by slot."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_engine.models.batch import Group, Plan

# From key position minus query position, [runs, queries, keys], to [runs, heads, queries, keys].
PositionBias = Callable[[Tensor], Tensor]


class Heads(NamedTuple):
    query: int
    key: int
    dim: int
    scale: float


class Attention:
    """One forward's masks and indices, which all its layers share.

    Query heads that share a key head are laid out as more queries of that head. Keys are fetched
    position by position, so that runs and heads form one batch dimension without a second copy.
    """

    def __init__(
        self,
        plan: Plan,
        positions: Tensor,
        heads: Heads,
        dtype: torch.dtype,
        query_row: int,
        bias: PositionBias | None = None,
    ) -> None:
        """A token's row of `query_row` heads begins with its queries."""
        self._heads, self._groups = heads, []
        device = positions.device
        query_heads = torch.arange(heads.query, device=device)[:, None]
        key_then_value = torch.arange(2, device=device)[:, None, None]
        places, outputs = [], 0
        for group in plan.groups:
            (runs, length), keys = group.queries.shape, group.keys.shape[1]
            mask = _mask(group, positions, bias).to(dtype).expand(runs, -1, length, keys)
            mask = mask.repeat(1, 1, heads.query // heads.key, 1)
            unfused = mask.is_cpu and dtype == torch.float32 and _suits_bmm(runs, length, keys)
            if unfused:
                mask = mask.expand(-1, heads.key, -1, -1).flatten(0, 1)
            query_index = (group.queries[:, None] * query_row + query_heads).flatten()
            key_index = (2 * group.keys.T + key_then_value).flatten()
            self._groups.append(_Group(query_index, key_index, mask, unfused))
            place = torch.arange(outputs, outputs := outputs + len(query_index), device=device)
            places.append(place.view(runs, -1, length).transpose(1, 2).flatten(0, 1))
        self._order = torch.cat(places).index_select(0, plan.order)

    def __call__(self, queries: Tensor, keys_values: Tensor, rows: Tensor | None = None) -> Tensor:
        """[tokens, heads, dim] and [slots, 2 * key heads, dim] to [tokens or rows, heads * dim]."""
        _, key_heads, dim, scale = self._heads
        queries, keys_values = queries.view(-1, dim), keys_values.reshape(-1, key_heads * dim)
        outputs = []
        for query_index, key_index, mask, unfused in self._groups:
            shape = mask.shape[:1] if unfused else (mask.shape[0], key_heads)
            query = queries.index_select(0, query_index).view(*shape, -1, dim)
            fetched = keys_values.index_select(0, key_index).view(2, -1, *shape, dim)
            key, value = fetched.movedim(1, -2).unbind()
            if unfused:
                output = torch.baddbmm(mask, query, key.mT, alpha=scale).softmax(-1).bmm(value)
            else:
                output = F.scaled_dot_product_attention(query, key, value, mask, scale=scale)
            outputs.append(output.reshape(-1, dim))
        padded = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        order = self._order if rows is None else self._order.index_select(0, rows)
        return padded.index_select(0, order.view(-1)).view(order.shape[0], -1)


class _Group(NamedTuple):
    query_index: Tensor
    key_index: Tensor
    mask: Tensor
    unfused: bool


def _mask(group: Group, positions: Tensor, bias: PositionBias | None) -> Tensor:
    key_positions = torch.arange(group.keys.shape[1], device=positions.device)
    hidden = key_positions >= group.visible[:, None, :, None]
    scores = bias(key_positions - positions[group.queries][..., None]) if bias else 0.0
    return torch.where(hidden, -torch.inf, scores)


def _suits_bmm(runs: int, queries: int, keys: int) -> bool:
    """On many small heads, two batched products take two thirds of the fused CPU kernel's time."""
    return runs >= 4 and queries * keys <= 128 * 128
