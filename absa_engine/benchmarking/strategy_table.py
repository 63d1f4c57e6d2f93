"""The rows of Table 3 of Bao et al. (2025), for any checkpoint."""

from typing import Any

from absa_engine.benchmarking.variants import Variant
from absa_engine.grammar.built_in import get_template
from absa_engine.grammar.config import Config
from absa_engine.schema import TASKS
from absa_engine.strategies.beam import Beam
from absa_engine.strategies.consensus import Consensus
from absa_engine.strategies.greedy import Greedy
from absa_engine.strategies.hybrid import Hybrid
from absa_engine.strategies.multi_view import MultiView
from absa_engine.strategies.rollback_spans import SPANS
from absa_engine.strategies.sampling import Sample, SelfConsistency

AS_PUBLISHED = Hybrid(threshold=0.6, entropy="vocabulary")  # with no constraint


def variants_for(config: Config) -> list[Variant]:
    template = config.template
    is_tree = any(template == get_template("tree", task) for task in TASKS)
    reasoning = "" if template.reasoning_end else "reasoning"
    return [
        _variant("Greedy", Greedy()),
        _variant("Sampling", Sample()),
        _variant("Beam 5", Beam(5)),
        _variant("COT-SC, 5 samples", SelfConsistency(5)),
        _variant("MvP, 5 views", MultiView(5), "" if config.views[1:] else "views"),
        _variant("SCRAP, 20 samples", SelfConsistency(20), reasoning),
        *(_variant(f"Hybrid, {span}", Hybrid(span)) for span in SPANS),
        _variant("Greedy, unconstrained", Greedy(), constraint="none"),
        _variant("Hybrid as published", AS_PUBLISHED, "" if is_tree else "tree", constraint="none"),
        _variant("Consensus", Consensus()),
    ]


def _variant(name: str, strategy: Any, untrained: str = "", **decoding: Any) -> Variant:
    """`untrained` is what the method assumes that this checkpoint was not trained for."""
    note = untrained and f"not trained for {untrained}"
    return Variant(name, {"strategy": strategy, **decoding}, note=note)
