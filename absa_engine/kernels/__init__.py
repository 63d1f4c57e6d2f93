"""From logits to tokens: `select` for the entropy and the top-k, and `sample` for draws."""

from absa_engine.kernels.dispatch import select
from absa_engine.kernels.sampling import Sampler, sample
from absa_engine.kernels.types import Edges, Selection

__all__ = ["Edges", "Sampler", "Selection", "sample", "select"]
