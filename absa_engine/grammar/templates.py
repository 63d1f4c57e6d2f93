"""Templates: how a model is asked, and how it writes its tuples."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from dataclasses import fields as attributes
from functools import cached_property, partial
from itertools import permutations
from typing import Any, Literal

from absa_engine.grammar import placeholders
from absa_engine.grammar.template_checks import (
    check_labels_and_words,
    check_placeholders,
    checked_fields,
)
from absa_engine.schema import (
    ELEMENTS,
    POLARITIES,
    TERMS,
    Fields,
    SentimentTuple,
    category_key,
    checked_value,
    field_values,
    numbers_among,
)

# What may stand in braces in each text. The layout may also hold the template's fields.
PLACEHOLDERS: dict[str, tuple[str, ...]] = {
    "prompt": ("text", "categories", "examples"),
    "system": ("categories",),
    "layout": ELEMENTS,
    "separator": (),
    "prefix": ("reasoning",),
    "suffix": (),
    "empty": (),
}
_INITIALS = {"A": "aspect", "C": "category", "O": "opinion", "S": "polarity", "P": "polarity"}
_USUAL_VIEWS = ("AOCS", "OACS", "AOSC", "OCAS", "OASC")
# Left out while empty. Jobs and training runs resume only if the template reads as it did.
_OPTIONAL_SETTINGS = ("fields", "system")

# Elements by name, or by their markers' letters, as in "OACS".
Order = str | Sequence[str]


@dataclass(frozen=True)
class Template:
    """Defines the training target, the automaton and the parser.

    An answer is `prefix`, then each tuple in `layout` with `separator` between, then `suffix`.
    """

    prompt: str  # holds {text}, and may hold {categories} and {examples}
    layout: str  # holds {aspect}, {category}, {opinion} and {polarity}, as needed, and each field
    separator: str
    prefix: str = ""  # may hold {reasoning}: free text, which the rest of the prefix ends
    suffix: str = ""
    empty: str = ""  # the answer without tuples, after any reasoning
    implicit_words: Mapping[str, str] = field(default_factory=dict)  # by term
    polarity_words: Mapping[str, str] = field(default_factory=lambda: {p: p for p in POLARITIES})
    category_case: Literal["lower", "title"] = "lower"
    markers: Mapping[str, str] = field(default_factory=dict)  # by element, as in "[A]"
    chat: bool = False  # the prompt is a user's message, if the tokenizer has a chat template
    examples: str = ""  # what stands for {examples}
    fields: Fields = field(default_factory=dict)  # their values go to each tuple's `extra`
    system: str = ""  # the system message of a chat; may hold {categories}

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", checked_fields(self.fields, self.slots, self.markers))
        for name, known in (PLACEHOLDERS | {"layout": (*ELEMENTS, *self.fields)}).items():
            check_placeholders(name, getattr(self, name), known)
        if placeholders.names(self.prompt).count("text") != 1:
            raise ValueError(f"The prompt {self.prompt!r} must hold {{text}} exactly once.")
        if not self.elements or any(self.slots.count(term) > 1 for term in TERMS):
            raise ValueError(f"The layout {self.layout!r} needs an element, and a term only once.")
        if not all(self.followers):
            raise ValueError("Elements cannot touch: give the layout and the separator some text.")
        check_labels_and_words(self.polarity_words, self.implicit_words)
        if len(placeholders.names(self.prefix)) != bool(self.reasoning_end):
            raise ValueError("The prefix may hold {reasoning} once, with text after it to end it.")
        if self.category_case not in ("lower", "title"):
            raise ValueError(f"category_case must be lower or title, not {self.category_case!r}.")
        if self.system and not self.chat:
            raise ValueError("A system prompt is a message of a chat. Add chat=True.")

    def __repr__(self) -> str:
        settings = _in_use((one.name, getattr(self, one.name)) for one in attributes(self))
        return f"Template({', '.join(f'{name}={value!r}' for name, value in settings.items())})"

    @cached_property
    def slots(self) -> tuple[str, ...]:
        """The layout's placeholders in order. Any but a term may repeat."""
        return placeholders.names(self.layout)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The elements and fields in order of first appearance."""
        return tuple(dict.fromkeys(self.slots))

    @cached_property
    def element_order(self) -> tuple[str, ...]:
        return tuple(name for name in self.order if name in ELEMENTS)

    @cached_property
    def numbers(self) -> frozenset[str]:
        """The names of the fields that are numbers."""
        return frozenset(numbers_among(self.fields))

    @property
    def repeats_a_label(self) -> bool:
        return self.slots != self.order

    @cached_property
    def leaves_order_open(self) -> bool:
        """Whether the model picks the order and shows it by the answer's markers, as in DLO."""
        leads_with_marker = bool(self.marked_in(self.literals[0]))
        return self.has_marked_orders and leads_with_marker and not self.marked_in(self.prompt)

    @property
    def has_marked_orders(self) -> bool:
        return self.markers.keys() == set(self.elements) and not self.repeats_a_label

    @cached_property
    def elements(self) -> tuple[str, ...]:
        return tuple(element for element in ELEMENTS if element in self.order)

    @cached_property
    def literals(self) -> tuple[str, ...]:
        """The layout's text before, between and after its values."""
        return placeholders.literals(self.layout)

    @property
    def between_tuples(self) -> str:
        return _plain(self.separator)

    @property
    def empty_answer(self) -> str:
        return _plain(self.empty)

    @property
    def reasoning_end(self) -> str:
        """The text that ends the reasoning, or "" if there is none."""
        return "".join(placeholders.literals(self.prefix)[1:]).strip()

    @property
    def opening(self) -> str:
        """The text before an answer's first value, after any reasoning."""
        return _plain(self.prefix[len(self._lead) :]) + self.literals[0]

    @property
    def _lead(self) -> str:
        """The part of the prefix that holds and ends the reasoning."""
        return self.prefix.rstrip() if self.reasoning_end else ""

    @property
    def followers(self) -> list[str]:
        """The text after each value, up to the next. The last leads to another tuple."""
        return [*self.literals[1:-1], self.literals[-1] + self.between_tuples + self.literals[0]]

    @cached_property
    def after_a_space(self) -> set[str]:
        """The elements whose value is preceded by a space."""
        before = [self.followers[-1], *self.followers[:-1]]
        return {name for name in self.order if before[self.slots.index(name)].endswith(" ")}

    @property
    def closing(self) -> str:
        """The text after an answer's last value."""
        return self.literals[-1] + _plain(self.suffix)

    def word(self, element: str, value: Any) -> str:
        """The value of an element or a field, as the model writes it."""
        if kind := self.fields.get(element):
            return kind.word(checked_value(element, kind, value))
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

    def fixed_values(self, element: str, categories: Sequence[str]) -> Sequence[Any]:
        """The values of an element or a field that are not copied from the text."""
        if kind := self.fields.get(element):
            return kind.values
        if element in TERMS:
            return [None] if element in self.implicit_words else []
        return categories if element == "category" else list(self.polarity_words)

    def can_write(self, sentiment: SentimentTuple) -> bool:
        try:
            self._write(sentiment)
        except ValueError:
            return False
        return True

    def reordered(self, order: Order) -> "Template":
        """The same template with its elements, and their markers, in another order.

        Fields keep their places, so `order` may leave them out.
        """
        given = [_INITIALS.get(c, c) for c in order.upper()] if isinstance(order, str) else order
        names = tuple(name for name in given if name not in self.fields)
        if sorted(names) != sorted(self.elements):
            raise ValueError(
                f"The order must list {', '.join(self.element_order)} once each, not {order!r}."
            )
        if tuple(given) not in (names, self._with_fields(names)):
            raise ValueError(f"Fields keep their places. Leave them out of the order {order!r}.")
        if self.repeats_a_label and names != self.element_order:
            raise ValueError(
                f"The layout {self.layout!r} repeats a label, so it has no other order. "
                "Write a layout for the order that you want."
            )
        moves = dict(zip(self.element_order, names, strict=True))
        swaps = {f"{{{old}}}": f"{{{new}}}" for old, new in moves.items()}
        swaps |= {self.markers[old]: self.markers[moves[old]] for old in moves if self.markers}
        swap = partial(re.compile("|".join(map(re.escape, swaps))).sub, lambda old: swaps[old[0]])
        return replace(self, prompt=swap(self.prompt), layout=swap(self.layout))

    def usual_orders(self) -> list[tuple[str, ...]]:
        """All element orders: the template's, then the usual quadruple views, then the rest."""
        if self.repeats_a_label:
            return [self.order]
        usual = _USUAL_VIEWS if self.elements == ELEMENTS else ()
        named = (tuple(map(_INITIALS.__getitem__, view)) for view in usual)
        orders = dict.fromkeys((self.element_order, *named, *permutations(self.element_order)))
        return list(map(self._with_fields, orders))

    def _with_fields(self, element_order: Sequence[str]) -> tuple[str, ...]:
        elements = iter(element_order)
        return tuple(name if name in self.fields else next(elements) for name in self.order)

    def marked_in(self, text: str) -> list[str]:
        """The elements whose markers a text holds, in the order in which they first stand."""
        offsets = {element: text.find(marker) for element, marker in self.markers.items()}
        return sorted((name for name in offsets if offsets[name] >= 0), key=offsets.__getitem__)

    def prompt_for(self, text: str, categories: Sequence[str] = ()) -> str:
        return self._filled(self.prompt, text, categories)

    def messages_for(self, text: str, categories: Sequence[str] = ()) -> list[dict[str, str]]:
        """The prompt as a chat: any system message, and then the user's."""
        by_role = {"system": self.system, "user": self.prompt}
        return [
            {"role": role, "content": self._filled(content, text, categories)}
            for role, content in by_role.items()
            if content
        ]

    def _filled(self, wording: str, text: str, categories: Sequence[str]) -> str:
        def value_of(placeholder: str) -> str:
            if placeholder == "categories":
                return ", ".join(f'"{self.word("category", name)}"' for name in categories)
            return text if placeholder == "text" else self.examples

        return placeholders.fill(wording, value_of)

    def target_for(self, tuples: Iterable[SentimentTuple], reasoning: str = "") -> str:
        """The answer that a model is trained to write."""
        lead = placeholders.fill(self._lead, lambda _: reasoning)
        if not (written := self.between_tuples.join(map(self._write, tuples))):
            return lead + self.empty_answer
        return lead + _plain(self.prefix[len(self._lead) :]) + written + _plain(self.suffix)

    def _write(self, t: SentimentTuple) -> str:
        values = {name: getattr(t, name) for name in self.elements} | field_values(t, self.fields)
        return placeholders.fill(self.layout, lambda name: self.word(name, values[name]))


def as_settings(owner: Any) -> dict[str, Any]:
    """A dataclass that may hold a template, as plain data to store."""
    return asdict(owner, dict_factory=_in_use)


def _in_use(settings: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in settings if value or name not in _OPTIONAL_SETTINGS}


def _plain(text: str) -> str:
    """A text without placeholders, as the model writes it."""
    [plain] = placeholders.literals(text)
    return plain
