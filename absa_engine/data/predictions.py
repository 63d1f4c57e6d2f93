"""Reads back what `predict` wrote."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from absa_engine.data.answers import SPAN_KEYS, stored_elements, stored_fields
from absa_engine.data.cells import from_inert
from absa_engine.data.columns import text_column
from absa_engine.data.compression import File
from absa_engine.data.forms import RECORD_FORMS, form_of, open_records
from absa_engine.data.labelled import labels
from absa_engine.data.outputs import FLAT_COLUMNS, TUPLE_COLUMNS
from absa_engine.data.records import Records, Row, by_column, text_of
from absa_engine.data.text_files import first_lines, located
from absa_engine.schema import (
    ELEMENTS,
    TERMS,
    Fields,
    Prediction,
    SentimentTuple,
    Span,
    checked_value,
    fields_of,
)

_EXPECTED = "expected what predict writes as JSON Lines, CSV, TSV or Parquet."


def read_predictions(path: File, column: str | None = None) -> list[Prediction]:
    """JSON Lines, CSV, TSV or Parquet. In CSV and TSV, `column` names the texts."""
    with located(path):
        form = form_of(path, None, is_table=True)
        if form not in RECORD_FORMS:
            raise ValueError(_EXPECTED)
        if any(set(line.strip()) == {"─"} for line in first_lines(path, None)[:2]):
            raise ValueError("--format table is only for reading. Predict again in another format.")
        records = open_records(path, form, "confidence", None, None)
        is_flat = records.sample()[0].keys() >= {"row", *TUPLE_COLUMNS}
        rows = list(_flat(records, column) if is_flat else _nested(records))
    # A row with an error stores no elements, so it takes those of the other rows.
    elements = next((row.elements for row in rows if row.elements), None) or _infer(path, rows)
    fields = fields_of(rows)
    return [replace(row, elements=row.elements or elements, fields=fields) for row in rows]


def _infer(path: File, predictions: Sequence[Prediction]) -> tuple[str, ...]:
    """Infer the task's elements from the tuples. Files written by 0.2.0 do not store them."""
    tuples = [t for prediction in predictions for t in prediction.tuples]
    shown = {"aspect", *(name for name in ELEMENTS for t in tuples if getattr(t, name))}
    if {"category", "polarity"} <= shown and "opinion" not in shown:
        # Scoring without them would reward a model that finds no opinions.
        shown.add("opinion")
        warnings.warn(
            f"{path} does not say its task, and has no opinion terms. They count as implicit. "
            "If the model does not predict them, add --score-as tasd.",
            stacklevel=3,
        )
    return tuple(name for name in ELEMENTS if name in shown or not tuples)


def _nested(records: Records) -> Iterator[Prediction]:
    for row in records.rows():
        with located(row.location):
            if row.error:
                raise ValueError(row.error)
            tuples = row.cells.get("tuples", row.cells.get("labels"))
            if not isinstance(tuples, list) or not all(isinstance(entry, dict) for entry in tuples):
                raise ValueError(_EXPECTED)
            yield _prediction(text_of(row, "text"), tuples, row.cells)


def _flat(records: Records, column: str | None) -> Iterator[Prediction]:
    """A text has a row for each tuple, or one row with none."""
    sample = by_column(records.sample())
    ours = {*FLAT_COLUMNS, *(name for cells in records.sample() for name in stored_fields(cells))}
    inputs = {name: cells for name, cells in sample.items() if name not in ours}
    # `predict` writes `elements` last. In a 0.2.0 file, a column of that name came from the input.
    has_task = list(sample)[-1] == "elements"
    renamed = f"input_{column}"
    text = text_column(inputs, renamed if renamed in inputs else column)
    for _, group in groupby(records.rows(), key=lambda row: row.cells.get("row")):
        rows = list(group)
        tuples = list(filter(None, map(_flat_tuple, rows)))
        with located(rows[0].location):
            cells = rows[0].cells
            info = {"truncated": cells["truncated"], "elements": has_task and cells.get("elements")}
            yield _prediction(from_inert(text_of(rows[0], text)), tuples, info)


def _flat_tuple(row: Row) -> dict[str, Any] | None:
    with located(row.location):
        if row.error or not row.cells.keys() >= {*TUPLE_COLUMNS, "truncated"}:
            raise ValueError(row.error or "the row is cut short.")
        extra = {
            name: from_inert(str(row.cells.get(name, ""))) for name in stored_fields(row.cells)
        }
    cells = {name: None if row.cells[name] == "" else row.cells[name] for name in TUPLE_COLUMNS}
    fields = {name: cells[name] and from_inert(str(cells[name])) for name in ELEMENTS}
    for term, key in zip(TERMS, SPAN_KEYS, strict=True):
        fields[key] = [cells[f"{term}_start"], cells[f"{term}_end"]]
    is_blank = all(cell is None for cell in cells.values())
    return None if is_blank else fields | {"confidence": cells["confidence"], "extra": extra}


def _prediction(
    text: str, tuples: Sequence[Mapping[str, Any]], cells: Mapping[str, Any]
) -> Prediction:
    truncated, reasoning = str(cells.get("truncated")).lower() == "true", cells.get("reasoning")
    elements, fields = stored_elements(cells) or (), stored_fields(cells)
    found = [_tuple(stored, fields) for stored in tuples]
    if not elements:  # another program may write POS. A template's own label must stay as it is
        found = [replace(t, polarity=labels.polarity_word(t.polarity) or t.polarity) for t in found]
    return Prediction(text, found, elements, truncated, reasoning=reasoning or "", fields=fields)


def _tuple(stored: Mapping[str, Any], fields: Fields) -> SentimentTuple:
    aspect, category, opinion, polarity = values = list(map(stored.get, ELEMENTS))
    if not stored.keys() & set(ELEMENTS) or not all(isinstance(v, str | None) for v in values):
        raise ValueError(f"a tuple's {', '.join(ELEMENTS)} must be text or null.")
    aspect_span, opinion_span = (_span(stored.get(key)) for key in SPAN_KEYS)
    # A term with a span is the text's own word, even if that is "null".
    aspect, opinion = (
        None if term is None or (term.strip().upper() in ("", "NULL") and not span) else term
        for term, span in ((aspect, aspect_span), (opinion, opinion_span))
    )
    written = stored["extra"] if isinstance(stored.get("extra"), dict) else {}
    extra = {name: checked_value(name, kind, written.get(name)) for name, kind in fields.items()}
    confidence = 1.0 if stored.get("confidence") is None else _number(stored["confidence"])
    return SentimentTuple(
        aspect, category, opinion, polarity, aspect_span, opinion_span, confidence, extra=extra
    )


def _span(value: object) -> Span | None:
    match value:
        case [start, end] if None not in (start, end) and _number(start) >= 0:
            return int(_number(start)), int(_number(end))
    return None


def _number(value: object) -> float:
    """A spreadsheet or a data frame may have saved 4 as 4.0, or 0.5 as 0,5."""
    with suppress(ValueError):
        if math.isfinite(number := float(str(value).replace(",", "."))):
            return number
    raise ValueError(f"a tuple's offset or confidence is {value!r:.60}, and not a number.")
