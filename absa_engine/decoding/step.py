"""One step: the lanes' runs go to the device as index tensors, and their choices come back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from absa_engine.decoding import draws
from absa_engine.decoding.lane import Choice, Lane
from absa_engine.decoding.strategy import Needs
from absa_engine.kernels import Edges, sample, select
from absa_engine.models.backbone import Backbone
from absa_engine.models.batch import Batch, as_index, pack
from absa_engine.models.cache import KVCache

# With few lanes a step's time goes to reading the weights, so tokens wasted on drafts are free.
_LANES_FOR_BOLD_DRAFTS = 8


class Rows(NamedTuple):
    """Neighbouring rows of a step that are all constrained, or all free."""

    size: int
    edges: Edges | None
    output_tokens: Tensor | None  # the rows of the output layer to compute, ascending; or all
    draws: Tensor | None


class _Place(NamedTuple):
    lane: Lane
    position: int
    row: int
    allowed: NDArray[np.int32] | None


def device_step(
    model: Backbone, cache: KVCache, batch: Batch, rows: Tensor, parts: Sequence[Rows], needs: Needs
) -> list[list[Tensor]]:
    """Forward, cache write and selection. It reads nothing on the host.

    `rows` are the packed tokens after which the model has a choice. Each part gets its entropies,
    its top tokens with their log-probs, and any drawn tokens with theirs.
    """
    hidden = model.forward(batch, cache, rows).split([part.size for part in parts])
    results = []
    for states, (_, edges, tokens, uniform) in zip(hidden, parts, strict=True):
        logits = model.output(states, tokens)
        *top, entropy = select(logits, edges, needs.top_tokens, needs.whole_row_entropy)
        picks = [tuple(top)]
        if needs.sampler and uniform is not None:
            picks.append(sample(logits, edges, uniform, needs.sampler))
        results.append([entropy])
        for columns, log_probs in picks:
            ids = columns if tokens is None else tokens[columns].where(columns >= 0, -1)
            results[-1] += [ids, log_probs]
    return results


def run_step(model: Backbone, cache: KVCache, lanes: Sequence[Lane], needs: Needs) -> None:
    """Give each lane its next choice, and those along its draft."""
    runs, end = [], -1
    by_kind: dict[bool, list[_Place]] = {}
    for lane in lanes:
        runs.append(lane.next_run(bold_draft=len(lanes) <= _LANES_FOR_BOLD_DRAFTS))
        end += len(runs[-1].tokens)
        for position in lane.open_positions():
            allowed, row = lane.allowed(position), end - lane.distance_to_end(position)
            by_kind.setdefault(allowed is None, []).append(_Place(lane, position, row, allowed))
    groups, device = list(by_kind.values()), model.device
    rows = as_index([place.row for places in groups for place in places], device)
    parts = [_rows(places, needs, device) for places in groups]
    results = device_step(model, cache, pack(runs, device), rows, parts, needs)
    for places, tensors in zip(groups, results, strict=True):
        for place, *result in zip(places, *(tensor.tolist() for tensor in tensors), strict=True):
            _record(place, *result)


def _rows(places: Sequence[_Place], needs: Needs, device: torch.device) -> Rows:
    edges = tokens = uniform = None
    if allowed := [place.allowed for place in places if place.allowed is not None]:
        edges, tokens = _edges(allowed, not needs.whole_row_entropy, device)
    if needs.sampler:
        numbers = [draws.uniform(place.lane.key, place.position, needs.samples) for place in places]
        uniform = torch.from_numpy(np.stack(numbers)).to(device)
    return Rows(len(places), edges, tokens, uniform)


def _edges(
    allowed: Sequence[NDArray[np.int32]], restrict: bool, device: torch.device
) -> tuple[Edges, Tensor | None]:
    """With `restrict`, the columns number the tokens that any row allows, which come with them."""
    counts = [len(row) for row in allowed]
    columns: NDArray[np.integer] = np.concatenate(allowed)
    tokens = None
    if restrict:
        distinct, columns = np.unique(columns, return_inverse=True)
        tokens = as_index(distinct, device)
    offsets = as_index(np.cumsum([0, *counts]), device)
    return Edges(offsets, as_index(columns, device), max(counts)), tokens


def _record(
    place: _Place,
    entropy: float,
    tokens: list[int],
    log_probs: list[float],
    drawn_tokens: Sequence[int] = (),
    drawn_log_probs: Sequence[float] = (),
) -> None:
    if not math.isnan(entropy):
        found = len(tokens) - tokens.count(-1)
        drawn = list(zip(drawn_tokens, drawn_log_probs, strict=True))
        place.lane.record(place.position, Choice(tokens[:found], log_probs[:found], entropy, drawn))
    elif place.position == place.lane.position:  # a draft's choice may never be needed
        raise ValueError(
            "The model's logits are NaN or infinite for the allowed tokens. Check its weights, "
            "and if it runs in float16, where T5 overflows, use float32 or bfloat16."
        )
