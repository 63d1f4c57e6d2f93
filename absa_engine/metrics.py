"""Exact-match micro precision, recall and F1, and the continuous F1 of tuples with numbers."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from absa_engine.schema import (
    ELEMENTS,
    TERMS,
    Example,
    Fields,
    Number,
    SentimentTuple,
    category_key,
    checked_value,
    field_values,
    fields_of,
    numbers_among,
    task_elements,
    term_key,
    tuple_key,
)

CONVENTIONS = ("default", "smid", "mvp", "dimabsa")
Key = tuple[str | None, ...]
_Keyed = list[tuple[Key, SentimentTuple]]


@dataclass(frozen=True)
class Score:
    """Counts of tuples, and the scores that follow from them, in percent."""

    correct: int
    predicted: int
    gold: int
    elements: tuple[str, ...]

    @property
    def precision(self) -> float:
        return _percent(self.correct, self.predicted)

    @property
    def recall(self) -> float:
        return _percent(self.correct, self.gold)

    @property
    def f1(self) -> float:
        return _percent(2 * self.correct, self.predicted + self.gold)

    @property
    def figures(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1}


@dataclass(frozen=True)
class ContinuousScore(Score):
    """For tuples with numbers. Those do not decide whether a tuple is correct, only its credit."""

    credit: float  # a correct tuple earns 1 less its numbers' distance from the gold's
    rmse: Mapping[str, float]  # of each number over the correct tuples, if there are any

    @property
    def continuous_f1(self) -> float:
        return _percent(2 * self.credit, self.predicted + self.gold)

    @property
    def figures(self) -> dict[str, float]:
        continuous = {
            "continuous_precision": _percent(self.credit, self.predicted),
            "continuous_recall": _percent(self.credit, self.gold),
            "continuous_f1": self.continuous_f1,
        }
        return super().figures | continuous | {f"{n}_rmse": e for n, e in self.rmse.items()}


class Pair(NamedTuple):
    """One text's tuples, in the form in which they are compared."""

    text: str
    predicted: list[Key]
    gold: list[Key]
    # For each gold tuple that one prediction matches, that prediction's error in each number.
    number_errors: Sequence[Mapping[str, float]] = ()

    @property
    def counts(self) -> tuple[int, int, int]:
        right = set(self.gold)
        return sum(key in right for key in self.predicted), len(self.predicted), len(self.gold)


@dataclass(frozen=True)
class Comparison:
    pairs: list[Pair]
    elements: tuple[str, ...]  # with the label fields
    fields: Fields = field(default_factory=dict)

    @cached_property
    def numbers(self) -> Mapping[str, Number]:
        return numbers_among(self.fields)

    @property
    def score(self) -> Score:
        counts = [pair.counts for pair in self.pairs]
        correct, predicted, gold = (sum(row[column] for row in counts) for column in range(3))
        if not self.numbers:
            return Score(correct, predicted, gold, self.elements)
        errors = [error for pair in self.pairs for error in pair.number_errors]
        rmse = {
            name: math.sqrt(fmean(error[name] ** 2 for error in errors))
            for name in self.numbers
            if errors
        }
        credit = sum(map(self.credit, self.pairs))
        return ContinuousScore(correct, predicted, gold, self.elements, credit, rmse)

    def credit(self, pair: Pair) -> float:
        """As in DimABSA: a distance is Euclidean, and a share of the longest within the bounds."""
        longest = math.hypot(*(kind.high - kind.low for kind in self.numbers.values()))
        return sum(1 - math.hypot(*error.values()) / longest for error in pair.number_errors)


def score(predictions: Iterable[Example], examples: Iterable[Example], **options: Any) -> Score:
    """Compare each text's set of tuples with its gold set. `options` are those of `compare`."""
    return compare(predictions, examples, **options).score


def compare(
    predictions: Iterable[Example],
    examples: Iterable[Example],
    *,
    task: str | None = None,
    convention: str = "default",
    tokenizer: Any = None,
    check_categories: bool = True,
) -> Comparison:
    """Pair predictions with gold, on the elements of `task` or else those that both sides have.

    The predictions' label fields count as elements, unless `task` is given.
    """
    predictions, examples = list(predictions), list(examples)
    _check_aligned(predictions, examples)
    shapes = {example.elements for example in predictions + examples}
    elements = tuple(name for name in ELEMENTS if all(name in shape for shape in shapes))
    if task is not None:
        if missing := set(task_elements(task)) - set(elements):
            raise ValueError(f"{task} needs {min(missing)} in both the gold and the predictions.")
        elements = task_elements(task)
    if check_categories and "category" in elements:
        check_category_sets((t.category for row in predictions for t in row.tuples), examples)
    fields = _shared_fields(predictions, examples, with_labels=task is None)
    numbers = numbers_among(fields)
    elements += tuple(name for name in fields if name not in numbers)
    keyed = _keyed_under(convention, tokenizer, elements, fields)
    both = list(zip(predictions, examples, strict=True))
    if convention == "smid":
        both = [(pred, filtered) for pred, gold in both for filtered in as_smid_keeps([gold])]
    pairs = [_pair(gold.text, keyed(pred), keyed(gold), numbers) for pred, gold in both]
    return Comparison(pairs, elements, fields)


def with_fields(sentiment: SentimentTuple, fields: Fields) -> SentimentTuple:
    """With just these fields, each under its name and spelt as its kind has it."""
    if not fields:
        return sentiment
    values = field_values(sentiment, fields)
    return replace(
        sentiment, extra={name: checked_value(name, fields[name], values[name]) for name in fields}
    )


def as_smid_keeps(examples: Iterable[Example]) -> list[Example]:
    """Filter as Šmíd et al. do: drop conflict labels, then sentences with no tuple left."""
    filtered = (
        replace(example, tuples=[t for t in example.tuples if t.polarity != "conflict"])
        for example in examples
    )
    return [example for example in filtered if example.tuples]


def check_category_sets(categories: Iterable[str | None], examples: Sequence[Example]) -> None:
    """Refuse a model's categories if the examples have none of them."""
    predicted, gold = (
        {category_key(name) for name in names if name}
        for names in (categories, (t.category for example in examples for t in example.tuples))
    )
    if predicted and gold and predicted.isdisjoint(gold):
        raise ValueError(
            f"The predicted categories (such as {min(predicted)!r}) and the gold ones (such as "
            f"{min(gold)!r}) have nothing in common. Use the data set's own categories."
        )


def _shared_fields(
    predictions: Sequence[Example], examples: Sequence[Example], *, with_labels: bool
) -> Fields:
    """The predictions' fields that the gold has too."""
    predicted = fields_of(predictions)
    gold = [field_values(t, predicted) for example in examples for t in example.tuples if predicted]
    shared = {}
    for name, kind in (predicted if with_labels else numbers_among(predicted)).items():
        if not gold or any(values[name] is not None for values in gold):
            shared[name] = kind
        elif with_labels:
            warnings.warn(
                f"The gold tuples have no {name!r}, so it is not scored. If their file has it, "
                "read that with fields= or --field.",
                stacklevel=2,
            )
    return shared


def _pair(text: str, predicted: _Keyed, gold: _Keyed, numbers: Mapping[str, Number]) -> Pair:
    errors = []
    for key, right in gold if numbers else ():
        if len(matches := [t for other, t in predicted if other == key]) == 1:
            errors.append({name: matches[0].extra[name] - right.extra[name] for name in numbers})
    return Pair(text, [key for key, _ in predicted], [key for key, _ in gold], errors)


def _keyed_under(
    convention: str, tokenizer: Any, elements: Sequence[str], fields: Fields
) -> Callable[[Example], _Keyed]:
    if convention not in CONVENTIONS:
        raise ValueError(f"Unknown convention {convention!r}. Choose {', '.join(CONVENTIONS)}.")
    if convention == "mvp" and tokenizer is None:
        raise ValueError("The mvp convention passes terms through the model's tokenizer. Give it.")

    def spelling(term: str) -> str:
        if convention == "smid":
            return term
        if convention == "dimabsa":
            return term.lower()
        tokens = tokenizer.encode(term.lower(), add_special_tokens=False)
        return tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def key(sentiment: SentimentTuple) -> Key:
        usual = tuple_key(sentiment, elements)
        if convention == "default":
            return usual
        return tuple(
            spelling(getattr(sentiment, name)) if value and name in TERMS else value
            for name, value in zip(elements, usual, strict=True)
        )

    def keyed(example: Example) -> _Keyed:
        # The papers compare with each term as the file spells it.
        spellings = {} if convention == "default" else dict(example.spellings)
        try:
            tuples = [with_fields(spellings.get(t, t), fields) for t in example.tuples]
        except ValueError as error:
            raise ValueError(f"In a tuple of {example.text!r:.80}, {error}") from None
        if convention in ("mvp", "dimabsa"):
            return [(key(t), t) for t in tuples]
        distinct: dict[Key, SentimentTuple] = {}
        for t in tuples:
            distinct.setdefault(key(t), t)
        return list(distinct.items())

    return keyed


def _percent(part: float, whole: int) -> float:
    return 100 * part / whole if whole else 0.0


def _check_aligned(predictions: Sequence[Example], examples: Sequence[Example]) -> None:
    if len(predictions) != len(examples):
        raise ValueError(
            f"Got {len(predictions)} predictions for {len(examples)} examples. "
            "Give one prediction per example, in the same order."
        )
    for row, (prediction, example) in enumerate(zip(predictions, examples, strict=True)):
        if term_key(prediction.text) != term_key(example.text):
            raise ValueError(
                f"Prediction {row} is for {prediction.text!r}, but example {row} is "
                f"{example.text!r}. Give both in the same order."
            )
