"""JSON Lines with tuples: PyABSA's labels, and the predictions that we write."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from absa_engine.data import labels
from absa_engine.data.text_files import File, json_object, lines, located
from absa_engine.schema import ELEMENTS, TERMS, Prediction, SentimentTuple, Span

_ALIASES = {"sentence": "text", "tuples": "labels", "sentiment": "polarity", "target": "aspect"}


def has_labels(line: str) -> bool:
    with suppress(ValueError):
        record = _by_usual_names(json_object(line))
        return record.keys() == {"text", "labels"} and read_labelled(line) is not None
    return False


def read_labelled(line: str) -> labels.Labelled:
    text, records = _text_and_tuples(json_object(line))
    shapes = {tuple(name for name in ELEMENTS if name in one) for one in records}
    if len(shapes) > 1 or () in shapes:
        raise ValueError(f"its labels must all have the same of the keys {', '.join(ELEMENTS)}.")
    return labels.Labelled(text, list(map(_read_tuple, records)), next(iter(shapes), None))


def read_predictions(path: File) -> list[Prediction]:
    """What `predict` wrote. They count for the elements that any of their tuples has."""
    with located(path):
        rows = list(_predicted(path))
    found = [one for _, tuples, _ in rows for one in tuples]
    has = [name for name in ELEMENTS if any(getattr(one, name) for one in found)]
    elements = tuple(name for name in ELEMENTS if name in has or name == "aspect" or not found)
    return [Prediction(text, tuples, elements, truncated) for text, tuples, truncated in rows]


def _predicted(path: File) -> Iterator[tuple[str, list[SentimentTuple], bool]]:
    for number, line in enumerate(lines(path), start=1):
        if line.strip():
            with located(f"line {number}"):
                text, records = _text_and_tuples(record := json_object(line))
                yield text, list(map(_read_tuple, records)), bool(record.get("truncated"))


def _text_and_tuples(record: dict[str, Any]) -> tuple[str, list[dict[str, Any]]]:
    usual = _by_usual_names(record)
    match record.get("text", usual.get("text")), record.get("tuples", usual.get("labels")):
        case str(text), list(tuples) if all(isinstance(one, dict) for one in tuples):
            return text, list(map(_by_usual_names, tuples))
    raise ValueError('expected {"text": ..., "labels": [{"aspect": ..., ...}]}.')


def _by_usual_names(record: dict[str, Any]) -> dict[str, Any]:
    return {_ALIASES.get(name.lower(), name.lower()): value for name, value in record.items()}


def _read_tuple(record: dict[str, Any]) -> SentimentTuple:
    if not all(isinstance(record.get(name), str | None) for name in (*TERMS, "category")):
        raise ValueError("a label's aspect, opinion and category must be text or null.")
    aspect, opinion = (labels.term(record.get(name) or "") for name in TERMS)
    polarity = None if record.get("polarity") is None else labels.polarity(record["polarity"])
    spans = _span(record.get("aspect_span")), _span(record.get("opinion_span"))
    confidence = record.get("confidence", 1.0)
    return SentimentTuple(aspect, record.get("category"), opinion, polarity, *spans, confidence)


def _span(value: object) -> Span | None:
    match value:
        case [int(start), int(end)] if start >= 0:
            return start, end
    return None
