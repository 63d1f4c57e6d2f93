"""What the kernels and their torch versions take and return."""

from typing import NamedTuple

import torch
from torch import Tensor

TILE_QUERIES = 16  # the fewest rows that a tensor core multiplies


class Heads(NamedTuple):
    query: int
    key: int
    dim: int
    scale: float


class Rotation(NamedTuple):
    """Of the rotary embedding, at each token's position."""

    cos: Tensor  # [tokens, dim / 2], fp32
    sin: Tensor


class Tiles(NamedTuple):
    """Runs of tokens, cut into tiles of up to TILE_QUERIES queries that read the same keys."""

    # [tiles, 5]: first row, queries, first position, start in `table`, keys. Then any rows of 0.
    bounds: Tensor
    table: Tensor  # each run's slots by position, one run after another
    causal: bool


class Edges(NamedTuple):
    """The allowed tokens of each row's state.

    Logits that go with them are either whole rows, [rows, vocabulary], or one an edge, [edges].
    """

    offsets: Tensor  # [rows + 1]; a row owns columns[offsets[row]:offsets[row + 1]], at least one
    columns: Tensor  # ascending within a row
    width: int  # no row has more edges than this

    def rows(self) -> Tensor:
        """The row that owns each edge."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.columns))


class OutputWeights(NamedTuple):
    """Of an output layer that is no more than these."""

    weight: Tensor  # [vocabulary, width]
    bias: Tensor | None


class Selection(NamedTuple):
    """Past the allowed tokens that have any probability, columns are -1 and log-probs -inf.

    The entropy is NaN where the logits hold a NaN or +inf, or where every allowed one is -inf.
    """

    columns: Tensor  # [rows, k], best first; the lowest column wins a tie
    log_probs: Tensor  # [rows, k], fp32, normalised over the allowed tokens
    entropy: Tensor  # [rows], fp32, in nats
