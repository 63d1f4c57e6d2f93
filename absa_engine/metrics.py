"""Exact-match micro precision, recall and F1."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from absa_engine.schema import ELEMENTS, Example, category_key, term_key, tuple_key


@dataclass(frozen=True)
class Score:
    """Counts of distinct tuples, and the scores that follow from them, in percent."""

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


def score(
    predictions: Iterable[Example], examples: Iterable[Example], *, check_categories: bool = True
) -> Score:
    """Compare each text's set of tuples with its gold set, on the elements that both have."""
    predictions, examples = list(predictions), list(examples)
    _check_aligned(predictions, examples)
    both = predictions + examples
    elements = tuple(name for name in ELEMENTS if all(name in one.elements for one in both))
    if check_categories and "category" in elements:
        check_category_sets((t.category for one in predictions for t in one.tuples), examples)
    predicted, gold = _distinct(predictions, elements), _distinct(examples, elements)
    return Score(len(predicted & gold), len(predicted), len(gold), elements)


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0


def _distinct(examples: Sequence[Example], elements: Sequence[str]) -> set[tuple[object, ...]]:
    return {
        (row, tuple_key(found, elements))
        for row, example in enumerate(examples)
        for found in example.tuples
    }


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


def check_category_sets(categories: Iterable[str | None], examples: Sequence[Example]) -> None:
    """Refuse a model's categories if the examples have none of them."""
    predicted, gold = (
        {category_key(name) for name in names if name}
        for names in (categories, (one.category for example in examples for one in example.tuples))
    )
    if predicted and gold and predicted.isdisjoint(gold):
        raise ValueError(
            f"The predicted categories (such as {min(predicted)!r}) and the gold ones (such as "
            f"{min(gold)!r}) have nothing in common. Use the data set's own categories."
        )
