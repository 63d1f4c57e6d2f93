"""Tuples, tasks, and the texts that carry them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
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

Span = tuple[int, int]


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
    # A data set's other fields, such as valence. They are not scored.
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
    sentiment: SentimentTuple, elements: Sequence[str] = ELEMENTS
) -> tuple[str | None, ...]:
    """Tuples are compared by this key, which ignores spans and confidence."""
    return tuple([(value := getattr(sentiment, name)) and _KEYS[name](value) for name in elements])
