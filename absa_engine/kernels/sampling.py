"""Draws tokens from the allowed logits. The random numbers come from the caller."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from absa_engine.kernels.torch_select import allowed_logits
from absa_engine.kernels.types import Edges

_BLOCK = 256


class Sampler(NamedTuple):
    """Temperature applies first, then top-k, then top-p, as in transformers."""

    temperature: float
    top_k: int | None
    top_p: float


def sample(
    logits: Tensor, edges: Edges | None, draws: Tensor, sampler: Sampler
) -> tuple[Tensor, Tensor]:
    """For `draws` from [0, 1), [rows, samples, 2]: columns, and log-probs at temperature 1."""
    scores, columns = allowed_logits(logits, edges)
    log_probs = scores.log_softmax(-1)
    if sampler.top_k:
        log_probs, ranked = log_probs.topk(min(sampler.top_k, log_probs.shape[1]))
        columns = columns.gather(1, ranked)
    return sample_among(columns, log_probs, draws, sampler)


def sample_among(
    columns: Tensor, log_probs: Tensor, draws: Tensor, sampler: Sampler
) -> tuple[Tensor, Tensor]:
    """As `sample`, from columns that top-k has left, with their log-probs: both [rows, k]."""
    weights = (log_probs / sampler.temperature).softmax(-1)
    if sampler.top_p < 1:
        falling = weights.sort(descending=True).values
        least = falling.masked_fill(falling.cumsum(-1) - falling >= sampler.top_p, 1).amin(-1, True)
        weights = weights.masked_fill(weights < least, 0)
    # First a block, then a column in it. With one draw over a whole vocabulary, rounding that
    # differs between batches would often move it to a neighbouring token.
    size = min(_BLOCK, weights.shape[1])
    blocks = F.pad(weights, (0, -weights.shape[1] % size)).unflatten(1, (-1, size))
    block = _pick(blocks.sum(-1), draws[..., 1])
    chosen = blocks.gather(1, block[..., None].expand(-1, -1, size))
    drawn = (block * size + _pick(chosen, draws[..., :1])[..., 0]).clamp_max(weights.shape[1] - 1)
    return columns.gather(1, drawn), log_probs.gather(1, drawn)


def _pick(weights: Tensor, draws: Tensor) -> Tensor:
    mass = weights.cumsum(-1)
    # The first entry whose mass reaches a target above 0 has weight of its own.
    targets = (draws * mass[..., -1:]).clamp_min(1e-37)
    return torch.searchsorted(mass, targets).clamp_max(mass.shape[-1] - 1)
