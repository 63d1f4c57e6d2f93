"""A decoding engine for generative aspect-based sentiment analysis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from absa_engine.data import read_dataset, read_predictions, read_texts
from absa_engine.grammar.built_in import get_template
from absa_engine.grammar.templates import Template
from absa_engine.metrics import Score, score
from absa_engine.schema import Example, Prediction, SentimentTuple
from absa_engine.training.recipes import Recipe

if TYPE_CHECKING:
    from absa_engine.decoding.beam import Beam
    from absa_engine.decoding.consensus import Consensus
    from absa_engine.decoding.greedy import Greedy
    from absa_engine.decoding.hybrid import Hybrid
    from absa_engine.decoding.multi_view import MultiView
    from absa_engine.decoding.sampling import Sample, SelfConsistency
    from absa_engine.engine import Engine
    from absa_engine.hosted import HostedBatch
    from absa_engine.profiling.rollback_profiler import profile
    from absa_engine.training.attachment import attach
    from absa_engine.training.callback import ScoreCallback
    from absa_engine.training.fine_tuning import train
    from absa_engine.training.generated_scores import compute_metrics

__all__ = [
    "Beam",
    "Consensus",
    "Engine",
    "Example",
    "Greedy",
    "HostedBatch",
    "Hybrid",
    "MultiView",
    "Prediction",
    "Recipe",
    "Sample",
    "Score",
    "ScoreCallback",
    "SelfConsistency",
    "SentimentTuple",
    "Template",
    "attach",
    "compute_metrics",
    "get_template",
    "profile",
    "read_dataset",
    "read_predictions",
    "read_texts",
    "score",
    "train",
]

# These need torch, which takes seconds to import. Reading and scoring do without it.
_IMPORTED_ON_USE = {
    "Engine": "engine",
    "Consensus": "decoding.consensus",
    "HostedBatch": "hosted",
    "Greedy": "decoding.greedy",
    "Hybrid": "decoding.hybrid",
    "Beam": "decoding.beam",
    "MultiView": "decoding.multi_view",
    "Sample": "decoding.sampling",
    "SelfConsistency": "decoding.sampling",
    "ScoreCallback": "training.callback",
    "attach": "training.attachment",
    "compute_metrics": "training.generated_scores",
    "profile": "profiling.rollback_profiler",
    "train": "training.fine_tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)
