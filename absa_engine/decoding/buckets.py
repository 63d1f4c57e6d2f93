"""Lays a step out in one of a few fixed shapes, as a CUDA graph needs. This is host work."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_engine.decoding.runner import Place, part_for
from absa_engine.decoding.step import Part, Step
from absa_engine.decoding.strategy import Needs
from absa_engine.kernels import Edges
from absa_engine.models.batch import Batch, Run, pack
from absa_engine.models.cache import PADDING_SLOT, SCRATCH_SLOT
from absa_engine.models.plan import Group, Plan, as_index

_HOST = torch.device("cpu")
_QUERIES = 8  # longer runs are cut, so that prompts and answers share one attention call
_LEAST_TOKENS = 32
_LEAST_KEYS = 64
_LEAST_EDGES = 512
# Each piece of a run fetches its keys anew, which for long prompts costs more than a graph saves.
_MOST_FETCHED_KEYS = 1 << 16


def padded_step(runs: Sequence[Run], groups: Sequence[list[Place]], needs: Needs) -> Step | None:
    """None for a step that is better run at its exact size."""
    pieces = [piece for run in runs for piece in _pieces(run)]
    keys = _bucket(max(max(len(run.slots), len(run.source)) for run in runs), _LEAST_KEYS)
    count = _bucket(len(pieces), _LEAST_TOKENS // _QUERIES)
    if count * keys > _MOST_FETCHED_KEYS:
        return None
    exact = pack(pieces, _HOST, layout="one group")
    tokens = _bucket(len(exact.tokens), _LEAST_TOKENS)

    def plan(own: Plan) -> Plan:
        [group] = own.groups
        width = group.queries.shape[1]
        padded = Group(
            _padded(group.queries, count, _QUERIES),
            _padded(group.keys, count, keys, fill=PADDING_SLOT),
            _padded(group.visible.expand(-1, width), count, _QUERIES, fill=1),
        )
        return Plan([padded], _padded(own.order // width * _QUERIES + own.order % width, tokens))

    batch = Batch(
        _padded(exact.tokens, tokens),
        _padded(exact.positions, tokens),
        _padded(exact.slots, tokens, fill=SCRATCH_SLOT),
        plan(exact.own),
        exact.cross and plan(exact.cross),
    )
    # A size that follows the other two makes few new shapes.
    sizes = [_bucket(len(places), min(2 * count, tokens)) for places in groups]
    sized = list(zip(groups, sizes, strict=True))
    rows = [_padded(as_index([one.row for one in places], _HOST), size) for places, size in sized]
    return Step(batch, torch.cat(rows), [_part(places, size, needs) for places, size in sized])


def _pieces(run: Run) -> list[Run]:
    past = len(run.slots) - len(run.tokens)
    ends = range(_QUERIES, len(run.tokens) + _QUERIES, _QUERIES)
    return [
        Run(run.tokens[end - _QUERIES : end], run.slots[: past + end], run.source) for end in ends
    ]


def _part(places: Sequence[Place], size: int, needs: Needs) -> Part:
    """With the whole output layer, since the number of allowed tokens changes at every step."""
    exact = part_for(places, needs, _HOST, restrict=False)
    draws = None if exact.draws is None else _padded(exact.draws, size, *exact.draws.shape[1:])
    if exact.edges is None:
        return Part(size, draws=draws)
    offsets, columns, widest = exact.edges
    width = _bucket(widest, _LEAST_EDGES)
    one_edge_each = len(columns) + torch.arange(1, size - len(places) + 1)
    edges = Edges(torch.cat([offsets, one_edge_each]), _padded(columns, size * width), width)
    targets = [state for place in places for state in place.lane.targets(place.position)]
    return Part(size, edges, targets=_padded(as_index(targets, _HOST), size * width), draws=draws)


def _bucket(size: int, least: int) -> int:
    return max(1 << (size - 1).bit_length(), least)


def _padded(tensor: Tensor, *shape: int, fill: int = 0) -> Tensor:
    extra = [size - own for size, own in zip(shape, tensor.shape, strict=True)]
    return F.pad(tensor, [amount for last in reversed(extra) for amount in (0, last)], value=fill)
