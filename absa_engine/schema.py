"""Tuples, their fields, tasks, and the texts that carry them."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

ELEMENTS = ("aspect", "category", "opinion", "polarity")
TERMS = ("aspect", "opinion")
POLARITIES = ("positive", "negative", "neutral")
CONSTRAINTS = ("spans", "tokens", "none")
TASKS: dict[str, tuple[str, ...]] = {
    "e2e": ("aspect", "polarity"),
    "acte": ("aspect", "category"),
    "tasd": ("aspect", "category", "polarity"),
    "aste": ("aspect", "opinion", "polarity"),
    "asqp": ELEMENTS,
    "acos": ELEMENTS,
    "aope": ("aspect", "opinion"),
    "acsa": ("category", "polarity"),
    "aoc": ("aspect", "category", "opinion"),
}

MAX_FIELD_VALUES = 20_000  # the constraint holds a path for each
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]+)?|\.[0-9]+)")
_UNNAMED_FIELD = re.compile(r"element_[0-9]+")

Span = tuple[int, int]


@dataclass(frozen=True)
class Labels:
    """A field whose value is one of `labels`. It counts as an element in votes and scores."""

    labels: Sequence[str]

    def __post_init__(self) -> None:
        if isinstance(self.labels, str) or not isinstance(self.labels, Iterable):
            raise ValueError(f"Labels takes a list of labels, not {self.labels!r}.")
        object.__setattr__(self, "labels", tuple(self.labels))
        check_labels(self.labels, "A field's labels")
        if not 2 <= len(self.labels) <= MAX_FIELD_VALUES:
            raise ValueError(f"Give from 2 to {MAX_FIELD_VALUES} labels, not {len(self.labels)}.")

    @property
    def values(self) -> Sequence[str]:
        return self.labels

    @property
    def meaning(self) -> str:
        return "one of " + ", ".join(f'"{label}"' for label in self.labels)

    def read(self, value: object) -> str | None:
        """The label that a value spells, in any case. None if there is none."""
        return None if value is None else self._by_key.get(category_key(str(value)))

    def word(self, label: str) -> str:
        return label

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {category_key(label): label for label in self.labels}


@dataclass(frozen=True)
class Number:
    """A field whose value lies from `low` to `high`, and is written with `decimals` places."""

    low: float
    high: float
    decimals: int = 0

    def __post_init__(self) -> None:
        if type(self.decimals) is not int or not 0 <= self.decimals <= 6:
            raise ValueError(f"Number's decimals must be from 0 to 6, not {self.decimals!r}.")
        bounds = self.low, self.high
        are_numbers = all(isinstance(end, int | float) and abs(end) <= 1e9 for end in bounds)
        if not are_numbers or self.low >= self.high:
            raise ValueError(f"Number needs two bounds within ±1e9, the lower first, not {bounds}.")
        if any(self.rounded(end) != end for end in bounds):
            raise ValueError(f"The bounds {bounds} need more than decimals={self.decimals}.")
        if len(self._steps) > MAX_FIELD_VALUES:
            raise ValueError(
                f"{self} has {len(self._steps)} values, and the limit is {MAX_FIELD_VALUES}. "
                "Give it fewer decimals or closer bounds."
            )

    @property
    def values(self) -> Sequence[float]:
        return [self.rounded(step / 10**self.decimals) for step in self._steps]

    @property
    def meaning(self) -> str:
        return f"a number from {self.word(self.low)} to {self.word(self.high)}"

    def read(self, value: object) -> float | None:
        """The number that a value is or spells. None if there is none within the bounds."""
        number = math.nan
        if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
            number = float(value.replace(",", "."))
        elif isinstance(value, Real) and not isinstance(value, bool):
            with suppress(OverflowError):
                number = float(value)
        if not self.low <= number <= self.high:
            return None
        return int(number) if number.is_integer() and not self.decimals else number

    def word(self, number: float) -> str:
        return f"{self.rounded(number):.{self.decimals}f}"

    def rounded(self, number: float) -> float:
        # Adding 0.0 turns -0.0 into 0.0.
        return round(number, self.decimals) + 0.0 if self.decimals else round(number)

    @property
    def _steps(self) -> range:
        low, high = (round(end * 10**self.decimals) for end in (self.low, self.high))
        return range(low, high + 1)


# What a tuple holds beyond its elements, by name.
Fields = Mapping[str, Labels | Number]


@dataclass(frozen=True)
class SentimentTuple:
    """One opinion. An element is None where it is implicit or not part of the task."""

    aspect: str | None = None
    category: str | None = None
    opinion: str | None = None
    polarity: str | None = None
    aspect_span: Span | None = None
    opinion_span: Span | None = None
    confidence: float = 1.0
    # The values of a template's fields, or a data set's other fields, such as valence.
    extra: Mapping[str, Any] = field(default_factory=dict, kw_only=True, hash=False, repr=False)


@dataclass(frozen=True)
class Example:
    """A text with its tuples, and the elements that they were labelled for."""

    text: str
    tuples: list[SentimentTuple] = field(default_factory=list)
    elements: tuple[str, ...] = ELEMENTS
    # (tuple as the text spells it, as the label spells it) where they differ: "Soup" and "soup".
    spellings: tuple[tuple[SentimentTuple, SentimentTuple], ...] = field(
        default=(), kw_only=True, compare=False, repr=False
    )
    # What is known to be in each tuple's `extra`.
    fields: Fields = field(default_factory=dict, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class Prediction(Example):
    """A text with the tuples that a model found in it."""

    truncated: bool = False  # a length limit cut the answer
    unreadable: int = 0  # pieces of an unconstrained answer that were not tuples
    token_ids: tuple[int, ...] = field(default=(), repr=False)
    rollbacks: int = 0
    reasoning: str = ""  # the text written for the template's {reasoning}

    def confident(self, least: float) -> "Prediction":
        """Without the tuples whose confidence is below `least`."""
        return replace(self, tuples=[t for t in self.tuples if t.confidence >= least])


def task_elements(task: str) -> tuple[str, ...]:
    if task not in TASKS:
        raise ValueError(f"Unknown task {task!r}. Choose one of: {', '.join(TASKS)}.")
    return TASKS[task]


def task_with(elements: Iterable[str]) -> str | None:
    """The first task that has just these elements."""
    wanted = set(elements)
    return next((task for task in TASKS if set(TASKS[task]) == wanted), None)


def fields_of(examples: Iterable[Example]) -> Fields:
    return {name: kind for example in examples for name, kind in example.fields.items()}


def numbers_among(fields: Fields) -> dict[str, Number]:
    return {name: kind for name, kind in fields.items() if isinstance(kind, Number)}


def is_unnamed_field(name: str) -> bool:
    """A data set's fifth position is read as `element_5`."""
    return bool(_UNNAMED_FIELD.fullmatch(name))


def field_values(sentiment: SentimentTuple, names: Collection[str]) -> dict[str, Any]:
    """None for a field that it lacks. A file's unnamed fields, if as many, stand in by position."""
    extra = sentiment.extra
    lacking = [name for name in names if name not in extra]
    unnamed = [extra[key] for key in extra if key not in names and is_unnamed_field(key)]
    stand_ins = dict(zip(lacking, unnamed, strict=True)) if len(lacking) == len(unnamed) else {}
    return {name: extra.get(name, stand_ins.get(name)) for name in names}


def checked_value(name: str, kind: Labels | Number, value: object) -> Any:
    if (known := kind.read(value)) is None:
        raise ValueError(f"{name} must be {kind.meaning:.200}, not {value!r:.60}.")
    return known


def check_labels(labels: Collection[str], what: str) -> None:
    if not all(isinstance(label, str) and category_key(label) for label in labels):
        raise ValueError(f"{what} must be strings, and not blank: {list(labels)!r:.200}.")
    if len(set(map(category_key, labels))) < len(labels):
        raise ValueError(f"{what} must differ in more than case: {list(labels)!r:.200}.")


def value_of(sentiment: SentimentTuple, name: str) -> Any:
    """Of an element or a field."""
    return getattr(sentiment, name) if name in ELEMENTS else sentiment.extra.get(name)


def term_key(term: str) -> str:
    """Terms are compared by this key, which ignores case and white space."""
    return "".join(term.casefold().split())


@lru_cache(maxsize=1 << 14)
def category_key(category: str) -> str:
    """Categories are compared by this key: `FOOD#QUALITY` gives `food quality`."""
    return " ".join(category.lower().replace("#", " ").split())


_KEYS: dict[str, Callable[[str], str]] = {
    "aspect": term_key,
    "category": category_key,
    "opinion": term_key,
    "polarity": str.lower,
}


def tuple_key(
    sentiment: SentimentTuple, elements: Sequence[str] | None = None
) -> tuple[str | None, ...]:
    """Tuples are compared by this key, which ignores spans and confidence.

    `elements` may name fields. The default is every element and field.
    """
    extra = sentiment.extra
    if elements is None:
        elements = (*ELEMENTS, *sorted(extra)) if extra else ELEMENTS
    return tuple(
        [
            (value := getattr(sentiment, name)) and _KEYS[name](value)
            if name in _KEYS
            else str(extra.get(name))
            for name in elements
        ]
    )


def opinion_key(sentiment: SentimentTuple) -> tuple[str | None, ...]:
    """Predicted tuples that differ only in their numbers are one opinion, and share this key."""
    if not (extra := sentiment.extra):
        return tuple_key(sentiment, ELEMENTS)
    labels = sorted(name for name in extra if isinstance(extra[name], str))
    return tuple_key(sentiment, (*ELEMENTS, *labels))
