"""Hybrid sampling (Bao et al., 2025): greedy, but an uncertain span is sampled and voted on."""

import math
from dataclasses import dataclass
from functools import partial

from absa_engine.decoding import sampling
from absa_engine.decoding.greedy import decode_greedily
from absa_engine.decoding.lane import Choice
from absa_engine.decoding.rollback import Rollback, merge_endings
from absa_engine.decoding.spans import SPANS, covered_elements
from absa_engine.decoding.strategy import Decoding, Request

ENTROPIES = ("allowed", "vocabulary")
MAX_TOP_K = 128
MAX_ROLLBACKS = 1000


@dataclass(frozen=True)
class Hybrid:
    """Where a token's entropy exceeds `threshold` nats, sample its `span` `rollbacks` times."""

    span: str = "structural"
    threshold: float = 0.6
    rollbacks: int = 5
    top_k: int = 2
    top_p: float = 1.0
    temperature: float = 0.95
    entropy: str = "allowed"

    def __post_init__(self) -> None:
        rules = {
            "span": (self.span in SPANS, f"one of {', '.join(SPANS)}"),
            "threshold": (not math.isnan(self.threshold), "a number"),
            "rollbacks": _whole_number(self.rollbacks, MAX_ROLLBACKS),
            "top_k": _whole_number(self.top_k, MAX_TOP_K),
            "top_p": (0 < self.top_p <= 1, "above 0 and at most 1"),
            "temperature": (self.temperature > 0, "above 0"),
            "entropy": (self.entropy in ENTROPIES, f"one of {', '.join(ENTROPIES)}"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise ValueError(f"Hybrid's {name} must be {wanted}, not {getattr(self, name)!r}.")

    @property
    def top_tokens(self) -> int:
        return self.top_k + 1  # two of them may be merged into one; see merge_endings

    @property
    def whole_row_entropy(self) -> bool:
        return self.entropy == "vocabulary"

    def extra_slots(self, prompt_length: int, limit: int) -> int:
        return self.rollbacks * min(_longest_span(prompt_length), limit)

    def decode(self, request: Request) -> Decoding:
        voted: set[tuple[int, str]] = set()
        return decode_greedily(request, partial(self._review, request, voted))

    def _review(
        self, request: Request, voted: set[tuple[int, str]], position: int, choice: Choice
    ) -> Decoding:
        """Roll back if the choice was uncertain, and its element has not been voted on."""
        grammar = request.reader.grammar
        if merge_endings(choice, position, grammar).entropy <= self.threshold:
            return
        fields = request.reader.fields(request.lane.tokens)
        owner = next((field for field in fields if field.start <= position < field.end), None)
        if owner is None or (owner.tuple_index, owner.element) in voted:
            return
        elements = covered_elements(self.span, owner.element, grammar.template.order)
        voted.update((owner.tuple_index, element) for element in elements)
        own = {field.element: field for field in fields if field.tuple_index == owner.tuple_index}
        longest = _longest_span(request.prompt_length)
        rollback = Rollback(request, own[elements[0]], elements, longest)
        yield from rollback.run(self.rollbacks, partial(self._draw, request))

    def _draw(self, request: Request, choice: Choice, lane: int, position: int) -> int:
        draw = sampling.uniform(request.seed, request.text, lane, position)
        return sampling.sample(choice, draw, self.top_k, self.top_p, self.temperature)


def _whole_number(value: object, most: int) -> tuple[bool, str]:
    return isinstance(value, int) and 1 <= value <= most, f"a whole number from 1 to {most}"


def _longest_span(prompt_length: int) -> int:
    """Room for two terms as long as the text, with their labels and literals."""
    return 2 * prompt_length + 64
