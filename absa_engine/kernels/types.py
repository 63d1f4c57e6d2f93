"""What both versions of `select` take and return."""

from typing import NamedTuple

import torch
from torch import Tensor


class Edges(NamedTuple):
    """The allowed tokens of each row's state, as columns of the logits."""

    offsets: Tensor  # [rows + 1]; a row owns columns[offsets[row]:offsets[row + 1]], at least one
    columns: Tensor  # ascending within a row
    width: int  # no row has more edges than this

    def rows(self) -> Tensor:
        """The row that owns each edge."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.columns))


class Selection(NamedTuple):
    """Past the allowed tokens that have any probability, columns are -1 and log-probs -inf.

    The entropy is NaN where the logits hold a NaN or +inf, or where every allowed one is -inf.
    """

    columns: Tensor  # [rows, k], best first; the lowest column wins a tie
    log_probs: Tensor  # [rows, k], fp32, normalised over the allowed tokens
    entropy: Tensor  # [rows], fp32, in nats
