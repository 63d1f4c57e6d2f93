"""`select` in vectorised torch."""

from collections.abc import Callable

import torch
from torch import Tensor

from absa_engine.kernels.types import Edges, Selection

_Argmax = Callable[[Tensor], Tensor]  # of each row, [rows]. The first of equals wins.


def select(
    logits: Tensor,
    edges: Edges | None,
    k: int,
    whole_row_entropy: bool,
    argmax: _Argmax = lambda scores: scores.max(-1).indices,
) -> Selection:
    scores, columns = allowed_logits(logits, edges)
    # Ranking by the logits themselves: normalising can round two close ones into a tie.
    best, values = _top_k(scores.clone() if k > 1 else scores, k, argmax)
    entropy, log_total = _entropy(scores - values[:, :1])
    if whole_row_entropy and edges is not None:
        row = logits.float()
        entropy = entropy.where(entropy.isnan(), _entropy(row - row.amax(-1, keepdim=True))[0])
    missing = ~(values > -torch.inf)
    return Selection(
        columns.gather(1, best).masked_fill_(missing, -1),
        (values - values[:, :1]).sub_(log_total[:, None]).masked_fill_(missing, -torch.inf),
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


def _entropy(shifted: Tensor) -> tuple[Tensor, Tensor]:
    """From logits less their row's largest. Also returns the logarithm of their weights' sum."""
    weights = shifted.exp()
    log_total = (total := weights.sum(-1)).log()
    # An impossible token adds 0 * -inf, which is NaN and is skipped. A NaN logit is in the total.
    return log_total - weights.mul_(shifted).nansum(-1) / total, log_total


def _top_k(scores: Tensor, k: int, argmax: _Argmax) -> tuple[Tensor, Tensor]:
    """Indices and values. It overwrites `scores` if k > 1. `torch.topk` leaves ties open."""
    indices, values = [], []
    for rank in range(k):
        indices.append(index := argmax(scores)[:, None])
        values.append(scores.gather(1, index))
        if rank + 1 < k:
            scores.scatter_(1, index, -torch.inf)
    return torch.cat(indices, dim=1), torch.cat(values, dim=1)
