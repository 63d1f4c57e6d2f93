"""Templates: how a model is asked, and how it writes its tuples."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from absa_engine.schema import (
    ELEMENTS,
    POLARITIES,
    TERMS,
    SentimentTuple,
    category_key,
    task_elements,
)

_PLACEHOLDER = re.compile(r"\{(" + "|".join(ELEMENTS) + r")\}")


@dataclass(frozen=True)
class Template:
    """The one description from which the training target, the automaton and the parser come.

    An answer is `prefix`, then each tuple in `layout` with `separator` between, then `suffix`.
    """

    prompt: str  # holds {text}
    layout: str  # holds {aspect}, {category}, {opinion} and {polarity}, as the task needs
    separator: str
    prefix: str = ""
    suffix: str = ""
    implicit_words: Mapping[str, str] = field(default_factory=dict)  # by term
    polarity_words: Mapping[str, str] = field(default_factory=lambda: {p: p for p in POLARITIES})
    category_case: Literal["lower", "title"] = "lower"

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
    def opening(self) -> str:
        """The text before an answer's first value."""
        return self.prefix + self.literals[0]

    @property
    def followers(self) -> list[str]:
        """The text after each value, up to the next. The last leads to another tuple."""
        return [*self.literals[1:-1], self.literals[-1] + self.separator + self.literals[0]]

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

    def prompt_for(self, text: str) -> str:
        return self.prompt.replace("{text}", text)

    def target_for(self, tuples: Iterable[SentimentTuple]) -> str:
        """The answer that a model is trained to write. Without tuples it is empty."""
        written = [self._write(one) for one in tuples]
        return self.prefix + self.separator.join(written) + self.suffix if written else ""

    def _write(self, one: SentimentTuple) -> str:
        return _PLACEHOLDER.sub(lambda hole: self.word(hole[1], getattr(one, hole[1])), self.layout)


def _marked(polarity_marker: str, separator: str) -> Callable[[Sequence[str], bool], Template]:
    markers = {"aspect": "[A]", "opinion": "[O]", "category": "[C]", "polarity": polarity_marker}

    def build(order: Sequence[str], implicit: bool) -> Template:
        return Template(
            prompt=" ".join(["{text}", *(markers[element] for element in order)]),
            layout=" ".join(f"{markers[element]} {{{element}}}" for element in order),
            separator=separator,
            implicit_words={"aspect": "it", "opinion": "null"} if implicit else {},
            polarity_words={"positive": "great", "negative": "bad", "neutral": "ok"},
        )

    return build


def _tree(order: Sequence[str], implicit: bool) -> Template:
    nodes = ", ".join(f"{{{element}}}" for element in order)
    return Template(
        prompt="Review: {text}\nOpinions:",
        layout=f"({nodes})".replace("{opinion}, {polarity}", "[{opinion}, {polarity}]"),
        separator=", ",
        prefix=" ",
        implicit_words=dict.fromkeys(TERMS, "NULL") if implicit else {},
        polarity_words={polarity: polarity.title() for polarity in POLARITIES},
        category_case="title",
    )


_MARKER_ORDER = ("aspect", "opinion", "category", "polarity")
_BUILT_IN = {
    "mvp": (_marked("[S]", " [SSEP] "), _MARKER_ORDER),
    "markers": (_marked("[P]", " [;] "), _MARKER_ORDER),
    "tree": (_tree, ELEMENTS),
}
TEMPLATES = tuple(_BUILT_IN)


def get_template(name: str, task: str, order: Sequence[str] | None = None) -> Template:
    """A built-in template for a task, with its elements in `order` if that is given."""
    if name not in _BUILT_IN:
        raise ValueError(f"Unknown template {name!r}. Choose one of: {', '.join(TEMPLATES)}.")
    build, usual_order = _BUILT_IN[name]
    elements = task_elements(task)
    order = order or [element for element in usual_order if element in elements]
    if sorted(order) != sorted(elements):
        raise ValueError(f"The order must list {', '.join(elements)} once each, not {order!r}.")
    # ASTE has no implicit terms, which leaves "it" free to be an aspect.
    return build(order, task != "aste")
