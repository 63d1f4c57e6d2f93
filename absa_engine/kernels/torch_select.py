"""`select` in vectorised torch."""

import torch
from torch import Tensor

from absa_engine.kernels.types import Edges, Selection


def select(logits: Tensor, edges: Edges | None, k: int, whole_row_entropy: bool) -> Selection:
    if edges is None:
        log_probs = logits.float().log_softmax(-1)
    else:
        index = edges.offsets[:-1, None] + torch.arange(edges.width, device=logits.device)
        ends = edges.offsets[1:, None]
        columns = edges.columns[torch.minimum(index, ends - 1)]
        allowed = logits.gather(1, columns).float().masked_fill_(index >= ends, -torch.inf)
        log_probs = allowed.log_softmax(-1)
    entropy = _entropy(log_probs)
    if whole_row_entropy and edges is not None:
        entropy = entropy.where(entropy.isnan(), _entropy(logits.float().log_softmax(-1)))
    # Ranking by the logits themselves: normalising can round two close ones into a tie.
    best = _top_k(logits.to(torch.float32, copy=k > 1) if edges is None else allowed, k)
    missing = best < 0
    best = best.clamp_min(0)
    return Selection(
        (best if edges is None else columns.gather(1, best)).masked_fill(missing, -1),
        log_probs.gather(1, best).masked_fill_(missing, -torch.inf),
        entropy,
    )


def _entropy(log_probs: Tensor) -> Tensor:
    # The clamp makes an impossible token add 0, where 0 * -inf would be NaN.
    return -log_probs.exp().mul_(log_probs.clamp_min(-1e30)).sum(-1)


def _top_k(scores: Tensor, k: int) -> Tensor:
    """Overwrites `scores` if k > 1. `torch.topk` leaves the order of ties open; `max` does not."""
    ranks: list[Tensor] = []
    for rank in range(k):
        value, index = scores.max(-1, keepdim=True)
        ranks.append(index.where(value > -torch.inf, -1))
        if rank + 1 < k:
            scores.scatter_(1, index, -torch.inf)
    return torch.cat(ranks, dim=1)
