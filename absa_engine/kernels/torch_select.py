"""`select` in vectorised torch."""

import torch
from torch import Tensor

from absa_engine.kernels.types import Edges, Selection


def select(logits: Tensor, edges: Edges | None, k: int, whole_row_entropy: bool) -> Selection:
    scores, columns = allowed_logits(logits, edges)
    log_probs = scores.log_softmax(-1)
    entropy = _entropy(log_probs)
    if whole_row_entropy and edges is not None:
        entropy = entropy.where(entropy.isnan(), _entropy(logits.float().log_softmax(-1)))
    # Ranking by the logits themselves: normalising can round two close ones into a tie.
    best = _top_k(scores.clone() if k > 1 else scores, k)
    missing = best < 0
    best = best.clamp_min(0)
    return Selection(
        columns.gather(1, best).masked_fill_(missing, -1),
        log_probs.gather(1, best).masked_fill_(missing, -torch.inf),
        entropy,
    )


def allowed_logits(logits: Tensor, edges: Edges | None) -> tuple[Tensor, Tensor]:
    """Each row's allowed logits in fp32, padded with -inf, and their columns."""
    if edges is None:
        return logits.float(), torch.arange(logits.shape[1], device=logits.device).expand_as(logits)
    index, is_padding = _by_row(edges)
    columns = edges.columns[index]
    scores = logits[index] if logits.ndim == 1 else logits.gather(1, columns)
    return scores.float().masked_fill_(is_padding, -torch.inf), columns


def _by_row(edges: Edges) -> tuple[Tensor, Tensor]:
    """[rows, width]: each row's edges, padded with its last, and where the padding is."""
    index = edges.offsets[:-1, None] + torch.arange(edges.width, device=edges.offsets.device)
    ends = edges.offsets[1:, None]
    return torch.minimum(index, ends - 1), index >= ends


def _entropy(log_probs: Tensor) -> Tensor:
    # Over a large vocabulary, log_softmax's own sum can be off by 1e-4, so normalise once more.
    probs = log_probs.exp()
    total = probs.sum(-1)
    # The clamp makes an impossible token add 0, where 0 * -inf would be NaN.
    return total.log() - probs.mul_(log_probs.clamp_min(-1e30)).sum(-1) / total


def _top_k(scores: Tensor, k: int) -> Tensor:
    """Overwrites `scores` if k > 1. `torch.topk` leaves the order of ties open; `max` does not."""
    ranks: list[Tensor] = []
    for rank in range(k):
        value, index = scores.max(-1, keepdim=True)
        ranks.append(index.where(value > -torch.inf, -1))
        if rank + 1 < k:
            scores.scatter_(1, index, -torch.inf)
    return torch.cat(ranks, dim=1)
