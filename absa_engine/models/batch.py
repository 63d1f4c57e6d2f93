"""Packs runs of tokens into the index tensors that a forward takes. This is host work."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from absa_engine.models.cache import PADDING_SLOT, SCRATCH_SLOT

# Attention costs in query-key pairs: fetching one key, and starting one more group.
_KEY_COST = 4
_GROUP_COST = 2500
_KEYS_PER_CPU_GROUP = 512  # so that what is fetched stays in the processor's cache


class Run(NamedTuple):
    """The next tokens of one sequence."""

    tokens: Sequence[int]
    slots: Sequence[int]  # of the whole sequence, these tokens last
    source: Sequence[int] = ()  # the slots of the encoder's keys and values


class Group(NamedTuple):
    """Runs of about the same size, padded to share one attention call."""

    queries: Tensor  # [runs, queries] rows of the packed tokens
    keys: Tensor  # [runs, keys] slots, by position
    visible: Tensor  # [runs, queries] how many of the keys each query sees


class Plan(NamedTuple):
    groups: list[Group]
    order: Tensor  # [tokens] where each token's row is among the groups' padded rows


class Batch(NamedTuple):
    tokens: Tensor
    positions: Tensor
    slots: Tensor  # where each token's keys and values go
    own: Plan
    cross: Plan | None


def pack(
    runs: Sequence[Run], device: torch.device, *, causal: bool = True, grouped: bool = True
) -> Batch:
    """Without `causal`, the runs are whole sequences and their keys are the packed rows."""
    lengths = np.array([len(run.tokens) for run in runs])
    firsts = np.cumsum(lengths) - lengths
    past = np.array([len(run.slots) for run in runs]) - lengths
    positions = np.arange(lengths.sum()) + np.repeat(past - firsts, lengths)
    plan = partial(_plan, firsts, lengths, device=device, grouped=grouped)
    if causal:
        own = plan([run.slots for run in runs], past)
    else:
        rows = [range(first, first + n) for first, n in zip(firsts, lengths, strict=True)]
        own = plan(rows, None)
    sources = [run.source for run in runs]
    return Batch(
        as_index(list(chain.from_iterable(run.tokens for run in runs)), device),
        as_index(positions, device),
        as_index([slot for run in runs for slot in run.slots[-len(run.tokens) :]], device),
        own,
        plan(sources, None) if sources[0] else None,
    )


def rounded(index: Tensor, fill: int = 0) -> Tensor:
    """On the CPU, padded to one of a few lengths.

    oneDNN compiles and keeps half a megabyte for each layer shape and number of rows that it meets.
    """
    extra = -len(index) % (1 << len(index).bit_length() // 2) if index.is_cpu else 0
    return F.pad(index, (0, extra), value=fill) if extra else index


def rounded_batch(batch: Batch) -> Batch:
    tokens, positions, slots, own, cross = batch
    return Batch(
        rounded(tokens),
        rounded(positions),
        rounded(slots, SCRATCH_SLOT),
        own._replace(order=rounded(own.order)),
        cross and cross._replace(order=rounded(cross.order)),
    )


def as_index(values: ArrayLike, device: torch.device) -> Tensor:
    return torch.from_numpy(np.asarray(values, dtype=np.int64)).to(device)


def _plan(
    firsts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    keys: Sequence[Sequence[int]],
    past: NDArray[np.int64] | None,
    device: torch.device,
    grouped: bool,
) -> Plan:
    """With `past`, a query sees the keys up to its own position. Otherwise it sees them all."""
    key_counts = np.array([len(row) for row in keys])
    groups, order, rows_so_far = [], np.empty(lengths.sum(), dtype=np.int64), 0
    partition = [list(range(len(keys)))]
    if grouped:
        most_keys = _KEYS_PER_CPU_GROUP if device.type == "cpu" else math.inf
        partition = _partition(lengths.tolist(), key_counts.tolist(), most_keys)
    for members in partition:
        steps = np.arange(lengths[members].max())
        real = steps < lengths[members, None]
        # Padding repeats a run's last query, so that no row is wholly masked.
        offsets = np.minimum(steps, lengths[members, None] - 1)
        queries = firsts[members, None] + offsets
        counts = key_counts[members, None]
        table = np.full((len(members), counts.max()), PADDING_SLOT)
        table[np.arange(counts.max()) < counts] = [s for member in members for s in keys[member]]
        visible = counts if past is None else past[members, None] + offsets + 1
        groups.append(Group(*(as_index(part, device) for part in (queries, table, visible))))
        order[queries[real]] = rows_so_far + np.flatnonzero(real)
        rows_so_far += real.size
    return Plan(groups, as_index(order, device))


def _partition(
    lengths: Sequence[int], key_counts: Sequence[int], most_keys: float
) -> list[list[int]]:
    """Group the runs, starting a new group once padding has cost as much as one would."""
    groups: list[list[int]] = []
    widest = longest = needed = 0
    # Prompts go first and together: their many queries would pad the short runs.
    for run in sorted(range(len(lengths)), key=lambda i: (lengths[i] < 16, -key_counts[i])):
        length, keys = lengths[run], key_counts[run]
        widest, longest = max(widest, keys), max(longest, length)
        needed += keys * (_KEY_COST + length)
        padded = (len(groups[-1]) + 1) * widest * (_KEY_COST + longest) if groups else 0
        if not groups or padded - needed > _GROUP_COST or len(groups[-1]) * widest > most_keys:
            groups.append([])
            widest, longest, needed = keys, length, keys * (_KEY_COST + length)
        groups[-1].append(run)
    return groups
