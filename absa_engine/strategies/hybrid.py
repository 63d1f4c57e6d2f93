"""Hybrid sampling (Bao et al., 2025): greedy, but an uncertain span is sampled and voted on."""

from dataclasses import dataclass, replace

from absa_engine._native import Lane
from absa_engine.core.strategy import Context, Decoding, Needs, Strategy
from absa_engine.grammar.config import Config
from absa_engine.kernels import Sampler
from absa_engine.schema import Prediction
from absa_engine.setting_checks import check_settings, number, one_of, whole_number
from absa_engine.strategies.rollback import Rollback, merge_endings
from absa_engine.strategies.rollback_spans import SPANS, covered_elements, longest_span
from absa_engine.strategies.sampling import sampler_rules

ENTROPIES = ("allowed", "vocabulary")
_PAPER_THRESHOLD = 0.6


@dataclass(frozen=True)
class Hybrid(Strategy[Prediction]):
    """Where a token's entropy exceeds `threshold` nats, sample its `span` `rollbacks` times."""

    span: str = "structural"
    threshold: float | None = None  # the checkpoint's, or else the paper's
    rollbacks: int = 5
    top_k: int | None = 2
    top_p: float = 1.0
    temperature: float = 0.95
    entropy: str = "allowed"

    def __post_init__(self) -> None:
        rules = {
            "span": one_of(self.span, SPANS),
            "threshold": number(0 if self.threshold is None else self.threshold),
            "rollbacks": whole_number(self.rollbacks),
            "entropy": one_of(self.entropy, ENTROPIES),
        }
        check_settings(self, rules | sampler_rules(self.needs.sampler))

    @property
    def needs(self) -> Needs:
        sampler = Sampler(self.temperature, self.top_k, self.top_p)
        # Three top tokens let merge_endings see a stop, a separator and one more.
        return Needs(3, self.entropy == "vocabulary", sampler, self.rollbacks)

    def answer_slots(self, prompt_length: int, limit: int) -> int:
        return limit + self.rollbacks * min(longest_span(prompt_length), limit)

    def threshold_for(self, config: Config) -> float:
        thresholds = self.threshold, config.entropy_threshold, _PAPER_THRESHOLD
        return next(threshold for threshold in thresholds if threshold is not None)

    def decode(self, context: Context, lane: Lane) -> Decoding[Prediction]:
        context = context._replace(halts_repeats=True)  # votes prolong loops, constrained or not
        grammar, rollbacks = context.reader.grammar, 0
        threshold = self.threshold_for(grammar.config)
        voted: set[tuple[int, str]] = set()
        while (position := (yield from context.write_likeliest(lane, threshold))) is not None:
            choice = lane.choice_at(position)
            if choice and merge_endings(choice, position, grammar).entropy <= threshold:
                continue
            if rollback := self._rollback_at(context, lane, position, voted):
                lane = yield from rollback.run(self.rollbacks)
                rollbacks += 1
        return replace(context.finish(lane), rollbacks=rollbacks)

    def _rollback_at(
        self, context: Context, lane: Lane, position: int, voted: set[tuple[int, str]]
    ) -> Rollback | None:
        """None if the token belongs to no element, to a number, or to one in `voted`.

        It adds the span's elements to `voted`.
        """
        fields = context.reader.fields(lane.tokens)
        owner = next((field for field in fields if field.start <= position < field.end), None)
        if owner is None or owner.is_number or (owner.tuple_index, owner.element) in voted:
            return None
        order, numbers = context.reader.order(lane.tokens), context.reader.grammar.template.numbers
        elements = covered_elements(self.span, owner.element, order, numbers)
        voted.update((owner.tuple_index, element) for element in elements)
        in_tuple = {f.element: f for f in fields if f.tuple_index == owner.tuple_index}
        return Rollback(context, lane, owner, in_tuple[elements[0]], elements)
