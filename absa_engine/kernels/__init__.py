"""`select`: entropy and top-k over the allowed tokens, in one pass over the logits."""

from absa_engine.kernels.dispatch import select
from absa_engine.kernels.types import Edges, Selection

__all__ = ["Edges", "Selection", "select"]
