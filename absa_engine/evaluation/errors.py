"""The error analysis of Šmíd et al. (2025): which element of a wrong tuple is wrong, and how."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from absa_engine.data.compression import plain_name
from absa_engine.data.destination import atomic_write
from absa_engine.metrics import compare, with_fields
from absa_engine.schema import TERMS, Example, Fields, SentimentTuple, term_key, tuple_key, value_of
from absa_engine.terminal_output import Table, printable


@dataclass(frozen=True)
class Error:
    text: str
    gold: str | None
    predicted: str | None


# Keyed by (element or "tuple", kind of error), as in ("aspect", "too short").
Errors = dict[tuple[str, str], list[Error]]
_Match = tuple[SentimentTuple | None, SentimentTuple | None]


def find_errors(
    predictions: Iterable[Example], examples: Iterable[Example], task: str | None = None
) -> Errors:
    """Wrong tuples are paired with the missed ones that share the most with them."""
    predictions, examples = list(predictions), list(examples)
    comparison = compare(predictions, examples, task=task, check_categories=False)
    elements = comparison.elements
    errors: Errors = defaultdict(list)
    for prediction, example in zip(predictions, examples, strict=True):
        for gold, predicted in _matches(prediction, example, elements, comparison.fields):
            if gold is None or predicted is None:
                error = Error(example.text, _shown(gold, elements), _shown(predicted, elements))
                errors["tuple", "missed" if gold else "extra"].append(error)
                continue
            for name in elements:
                if tuple_key(gold, [name]) != tuple_key(predicted, [name]):
                    error = Error(example.text, value_of(gold, name), value_of(predicted, name))
                    errors[name, _kind(name, error)].append(error)
    order = [*elements, "tuple"]
    return dict(sorted(errors.items(), key=lambda kv: (order.index(kv[0][0]), -len(kv[1]))))


def as_table(errors: Errors) -> Table:
    """A row for each kind of error, with its shortest text as the example."""
    rows = []
    for (element, kind), cases in errors.items():
        case = min(cases, key=lambda error: len(error.text))
        example = (printable(value or "-") for value in (case.text, case.gold, case.predicted))
        rows.append([element, kind, str(len(cases)), *example])
    return Table(["element", "error", "count", "example", "gold", "predicted"], rows)


def plot(errors: Errors, path: str | Path, *, overwrite: bool = True) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 1.2 + 0.3 * len(errors)), layout="constrained")
    axes, elements = figure.subplots(), list(dict.fromkeys(element for element, _ in errors))
    bars = axes.barh(
        [f"{element}: {kind}" for element, kind in errors],
        list(map(len, errors.values())),
        color=[f"C{elements.index(element)}" for element, _ in errors],
    )
    axes.bar_label(bars, padding=3)
    axes.set_xlabel("errors")
    axes.margins(x=0.08)
    axes.invert_yaxis()
    with atomic_write(Path(path), overwrite=overwrite) as file:
        figure.savefig(file, dpi=150, format=plain_name(path).suffix[1:] or None)


def _matches(
    prediction: Example, example: Example, elements: Sequence[str], fields: Fields
) -> Iterator[_Match]:
    sides = ([with_fields(t, fields) for t in side.tuples] for side in (prediction, example))
    predicted, gold = ({tuple_key(t, elements): t for t in side} for side in sides)
    for key in predicted.keys() & gold.keys():
        del predicted[key], gold[key]
    likeness = {(a, b): _likeness(gold[a], predicted[b], elements) for a in gold for b in predicted}
    for a, b in sorted(likeness, key=lambda pair: -likeness[pair]):
        if likeness[a, b] and a in gold and b in predicted:
            yield gold.pop(a), predicted.pop(b)
    yield from ((t, None) for t in gold.values())
    yield from ((None, t) for t in predicted.values())


def _likeness(gold: SentimentTuple, predicted: SentimentTuple, elements: Sequence[str]) -> float:
    """Similarity for pairing tuples. A shared term counts most, a polarity or a field least."""
    total = 0.0
    for name in elements:
        if tuple_key(gold, [name]) == tuple_key(predicted, [name]):
            is_explicit_term = name in TERMS and getattr(gold, name)
            total += 2 if is_explicit_term else 1 if name in (*TERMS, "category") else 0.5
        elif name in TERMS and _overlap(getattr(gold, name), getattr(predicted, name)):
            total += 1.5
    return total


def _overlap(a: str | None, b: str | None) -> bool:
    return bool(a and b and (term_key(a) in term_key(b) or term_key(b) in term_key(a)))


def _kind(element: str, error: Error) -> str:
    gold, predicted = error.gold, error.predicted
    if element == "polarity":
        return "neutral" if "neutral" in (gold, predicted) else "other"
    if element == "category":
        names = ((name or "").lower().replace("#", " ") for name in (gold, predicted))
        entities = {name.split(" ")[0] for name in names}
        return "same entity" if len(entities) == 1 else "other entity"
    if element not in TERMS:
        return "other label"
    if gold is None or predicted is None:
        return "implicit in gold" if gold is None else "left implicit"
    if term_key(predicted) not in term_key(error.text):
        return "not in the text"
    if _overlap(gold, predicted):
        return "too short" if len(term_key(predicted)) < len(term_key(gold)) else "too long"
    return "other term"


def _shown(label: SentimentTuple | None, elements: Sequence[str]) -> str | None:
    return ", ".join(value_of(label, name) or "-" for name in elements) if label else None
