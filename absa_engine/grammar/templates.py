"""Templates: how a model is asked, and how it writes its tuples."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import permutations
from typing import Literal

from absa_engine.schema import (
    ELEMENTS,
    POLARITIES,
    TERMS,
    SentimentTuple,
    category_key,
)

_PLACEHOLDER = re.compile(r"\{(" + "|".join(ELEMENTS) + r")\}")
_PROMPT_PLACEHOLDER = re.compile(r"\{(text|categories|examples)\}")
_REASONING = "{reasoning}"
_INITIALS = {"A": "aspect", "C": "category", "O": "opinion", "S": "polarity", "P": "polarity"}
_USUAL_VIEWS = ("AOCS", "OACS", "AOSC", "OCAS", "OASC")

# Elements by name, or by their markers' letters, as in "OACS".
Order = str | Sequence[str]


@dataclass(frozen=True)
class Template:
    """The one description from which the training target, the automaton and the parser come.

    An answer is `prefix`, then each tuple in `layout` with `separator` between, then `suffix`.
    """

    prompt: str  # holds {text}, and may hold {categories} and {examples}
    layout: str  # holds {aspect}, {category}, {opinion} and {polarity}, as the task needs
    separator: str
    prefix: str = ""  # may hold {reasoning}: free text, which the rest of the prefix ends
    suffix: str = ""
    empty: str = ""  # the answer without tuples, after any reasoning
    implicit_words: Mapping[str, str] = field(default_factory=dict)  # by term
    polarity_words: Mapping[str, str] = field(default_factory=lambda: {p: p for p in POLARITIES})
    category_case: Literal["lower", "title"] = "lower"
    markers: Mapping[str, str] = field(default_factory=dict)  # they move with their elements
    chat: bool = False  # the prompt is a user's message, if the tokenizer has a chat template
    examples: str = ""  # what stands for {examples}

    def __post_init__(self) -> None:
        if self.prompt.count("{text}") != 1:
            raise ValueError(f"The prompt {self.prompt!r} must hold {{text}} exactly once.")
        if not self.order or len(set(self.order)) < len(self.order):
            raise ValueError(f"The layout {self.layout!r} must hold each of its elements once.")
        if not all(self.followers):
            raise ValueError("Elements cannot touch: give the layout and the separator some text.")
        if not self.polarity_words or not set(self.polarity_words) <= set(POLARITIES):
            raise ValueError(f"polarity_words must map some of {POLARITIES} to the model's words.")
        if not all(map(str.strip, [*self.polarity_words.values(), *self.implicit_words.values()])):
            raise ValueError("Polarity words and implicit words cannot be blank.")
        if _REASONING in self.layout + self.separator + self.suffix:
            raise ValueError("{reasoning} can only stand in the prefix.")
        if _REASONING in self.prefix and not self.reasoning_end:
            raise ValueError("The prefix needs text after {reasoning}, to mark where it ends.")
        if self.category_case not in ("lower", "title"):
            raise ValueError(f"category_case must be lower or title, not {self.category_case!r}.")

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The elements as they are written."""
        return tuple(_PLACEHOLDER.findall(self.layout))

    @cached_property
    def elements(self) -> tuple[str, ...]:
        return tuple(element for element in ELEMENTS if element in self.order)

    @cached_property
    def literals(self) -> list[str]:
        """The layout's text before, between and after its elements."""
        return _PLACEHOLDER.split(self.layout)[::2]

    @property
    def reasoning_end(self) -> str:
        """The text that ends the reasoning, or "" if there is none."""
        return self.prefix.partition(_REASONING)[2].strip()

    @property
    def opening(self) -> str:
        """The text before an answer's first value, after any reasoning."""
        return self.prefix[len(self._lead) :] + self.literals[0]

    @property
    def _lead(self) -> str:
        return self.prefix.rstrip() if self.reasoning_end else ""

    @property
    def followers(self) -> list[str]:
        """The text after each value, up to the next. The last leads to another tuple."""
        return [*self.literals[1:-1], self.literals[-1] + self.separator + self.literals[0]]

    @cached_property
    def after_a_space(self) -> set[str]:
        """The elements whose literal ends in a space."""
        before = [self.followers[-1], *self.followers[:-1]]
        return {name for name, text in zip(self.order, before, strict=True) if text.endswith(" ")}

    @property
    def closing(self) -> str:
        """The text after an answer's last value."""
        return self.literals[-1] + self.suffix

    def word(self, element: str, value: str | None) -> str:
        """A value as the model writes it."""
        if value is None:
            if element not in self.implicit_words:
                raise ValueError(f"This template has no word for an implicit {element}.")
            return self.implicit_words[element]
        if element == "category":
            key = category_key(value)
            return key.title() if self.category_case == "title" else key
        if element == "polarity":
            if value not in self.polarity_words:
                raise ValueError(f"This template has no word for the polarity {value!r}.")
            return self.polarity_words[value]
        return value

    def fixed_values(self, element: str, categories: Sequence[str]) -> Sequence[str | None]:
        """The values of an element that are not copied from the text."""
        if element in TERMS:
            return [None] if element in self.implicit_words else []
        return categories if element == "category" else list(self.polarity_words)

    def can_write(self, one: SentimentTuple) -> bool:
        try:
            self._write(one)
        except ValueError:
            return False
        return True

    def reordered(self, order: Order) -> "Template":
        """The same template with its elements, and their markers, in another order."""
        names = [_INITIALS.get(c, c) for c in order.upper()] if isinstance(order, str) else order
        if sorted(names) != sorted(self.order):
            raise ValueError(
                f"The order must list {', '.join(self.order)} once each, not {order!r}."
            )
        moves = dict(zip(self.order, names, strict=True))
        swaps = {f"{{{old}}}": f"{{{new}}}" for old, new in moves.items()}
        swaps |= {self.markers[old]: self.markers[moves[old]] for old in moves if self.markers}
        swap = partial(re.compile("|".join(map(re.escape, swaps))).sub, lambda old: swaps[old[0]])
        return replace(self, prompt=swap(self.prompt), layout=swap(self.layout))

    def usual_orders(self) -> list[tuple[str, ...]]:
        """Every order of the elements: its own, the usual views of a quadruple, and the rest."""
        usual = _USUAL_VIEWS if self.elements == ELEMENTS else ()
        named = (tuple(map(_INITIALS.__getitem__, view)) for view in usual)
        return list(dict.fromkeys((self.order, *named, *permutations(self.order))))

    def prompt_for(self, text: str, categories: Sequence[str] = ()) -> str:
        def fill(hole: re.Match[str]) -> str:
            if hole[1] == "categories":
                return ", ".join(f'"{self.word("category", name)}"' for name in categories)
            return text if hole[1] == "text" else self.examples

        return _PROMPT_PLACEHOLDER.sub(fill, self.prompt)

    def target_for(self, tuples: Iterable[SentimentTuple], reasoning: str = "") -> str:
        """The answer that a model is trained to write."""
        written = self.separator.join(map(self._write, tuples))
        rest = self.prefix[len(self._lead) :] + written + self.suffix if written else self.empty
        return self._lead.replace(_REASONING, reasoning) + rest

    def _write(self, one: SentimentTuple) -> str:
        return _PLACEHOLDER.sub(lambda hole: self.word(hole[1], getattr(one, hole[1])), self.layout)
