"""One step: the lanes' runs go to the device as index tensors, and their choices come back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from absa_engine.decoding.lane import Choice, Lane
from absa_engine.kernels import Edges, Selection, select
from absa_engine.models.batch import Batch, as_index, pack
from absa_engine.models.cache import KVCache
from absa_engine.models.transformer import Transformer

# With few lanes a step's time goes to reading the weights, so tokens wasted on drafts are free.
_LANES_FOR_BOLD_DRAFTS = 8


class StepInput(NamedTuple):
    batch: Batch
    rows: Tensor  # the packed tokens after which the model has a choice
    edges: Edges | None
    output_tokens: Tensor | None  # the rows of the output layer to compute, ascending; or all


def device_step(
    model: Transformer, cache: KVCache, step: StepInput, k: int, whole_row_entropy: bool
) -> Selection:
    """Forward, cache write and select, with columns as token ids. It reads nothing on the host."""
    hidden = model.decoder(step.batch, cache, step.rows)
    logits = model.output(hidden, step.output_tokens)
    selection = select(logits, step.edges, k, whole_row_entropy)
    if step.output_tokens is None:
        return selection
    columns = selection.columns
    return selection._replace(columns=step.output_tokens[columns].where(columns >= 0, -1))


def run_step(
    model: Transformer, cache: KVCache, lanes: Sequence[Lane], k: int, whole_row_entropy: bool
) -> None:
    """Give each lane its next choice, and those along its draft."""
    runs, rows, places, end = [], [], [], -1
    for lane in lanes:
        runs.append(lane.next_run(bold_draft=len(lanes) <= _LANES_FOR_BOLD_DRAFTS))
        end += len(runs[-1].tokens)
        for position in lane.open_positions():
            rows.append(end - lane.distance_to_end(position))
            places.append((lane, position))
    allowed = [row for lane, at in places if (row := lane.allowed(at)) is not None]
    edges = _edges(allowed, not whole_row_entropy, model.device) if allowed else (None, None)
    step = StepInput(pack(runs, model.device), as_index(rows, model.device), *edges)
    selection = device_step(model, cache, step, k, whole_row_entropy)
    results = zip(places, *(part.tolist() for part in selection), strict=True)
    for (lane, position), tokens, log_probs, entropy in results:
        if not math.isnan(entropy):
            found = k - tokens.count(-1)
            lane.record(position, Choice(tokens[:found], log_probs[:found], entropy))
        elif position == lane.position:  # further on it is only a draft's, and may never be needed
            raise ValueError(
                "The model's logits are NaN or infinite for the allowed tokens. Check its weights, "
                "and if it runs in float16, where T5 overflows, use float32 or bfloat16."
            )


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
