"""A decoding engine for generative aspect-based sentiment analysis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from absa_engine.data import read_dataset, read_predictions, read_texts
from absa_engine.grammar.built_in import get_template
from absa_engine.grammar.templates import Template
from absa_engine.metrics import Score, score
from absa_engine.schema import Example, Labels, Number, Prediction, SentimentTuple
from absa_engine.training.recipes import Recipe

if TYPE_CHECKING:
    from absa_engine.benchmarking.comparison import benchmark
    from absa_engine.engine import Engine
    from absa_engine.hosted import HostedBatch
    from absa_engine.integrations.attachment import attach
    from absa_engine.integrations.callback import ScoreCallback
    from absa_engine.integrations.generated_scores import compute_metrics
    from absa_engine.profiling.rollback_profiler import profile
    from absa_engine.strategies.beam import Beam
    from absa_engine.strategies.consensus import Consensus
    from absa_engine.strategies.greedy import Greedy
    from absa_engine.strategies.hybrid import Hybrid
    from absa_engine.strategies.multi_view import MultiView
    from absa_engine.strategies.sampling import Sample, SelfConsistency
    from absa_engine.training.fine_tuning import train

__all__ = [
    "Beam",
    "Consensus",
    "Engine",
    "Example",
    "Greedy",
    "HostedBatch",
    "Hybrid",
    "Labels",
    "MultiView",
    "Number",
    "Prediction",
    "Recipe",
    "Sample",
    "Score",
    "ScoreCallback",
    "SelfConsistency",
    "SentimentTuple",
    "Template",
    "attach",
    "benchmark",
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
    "Consensus": "strategies.consensus",
    "HostedBatch": "hosted",
    "Greedy": "strategies.greedy",
    "Hybrid": "strategies.hybrid",
    "Beam": "strategies.beam",
    "MultiView": "strategies.multi_view",
    "Sample": "strategies.sampling",
    "SelfConsistency": "strategies.sampling",
    "ScoreCallback": "integrations.callback",
    "attach": "integrations.attachment",
    "benchmark": "benchmarking.comparison",
    "compute_metrics": "integrations.generated_scores",
    "profile": "profiling.rollback_profiler",
    "train": "training.fine_tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)
