"""From logits to tokens: `select` the top-k with the entropy, `sample`, and `advance`."""

from absa_engine.kernels.dispatch import select
from absa_engine.kernels.sampling import Sampler, sample
from absa_engine.kernels.torch_select import advance
from absa_engine.kernels.types import Edges, Selection

__all__ = ["Edges", "Sampler", "Selection", "advance", "sample", "select"]
