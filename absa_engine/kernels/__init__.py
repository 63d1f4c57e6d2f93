"""Triton kernels for the forward, and from logits to tokens: `select` and `sample`."""

from absa_engine.kernels.sampling import Sampler, sample, sample_among
from absa_engine.kernels.types import (
    TILE_QUERIES,
    Edges,
    Heads,
    OutputWeights,
    Rotation,
    Selection,
    Tiles,
)

__all__ = [
    "TILE_QUERIES",
    "Edges",
    "Heads",
    "OutputWeights",
    "Rotation",
    "Sampler",
    "Selection",
    "Tiles",
    "sample",
    "sample_among",
]
