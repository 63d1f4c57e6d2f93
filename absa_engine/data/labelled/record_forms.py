"""Labels in JSON or a table: a list of them in one cell, or one to a row."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any

from absa_engine.data import names
from absa_engine.data.answers import stored_elements
from absa_engine.data.labelled import labels, roles, spans
from absa_engine.data.labelled.labels import Label, Sentence
from absa_engine.data.records import Records, Row, by_column, flattened, text_of
from absa_engine.data.text_files import located
from absa_engine.schema import ELEMENTS, TERMS

_LIST_NAME = re.compile("labels|annotations|tuples|(tripl|quadrupl)(es|ets?)|quads")
_EXTRA_COLUMNS = ("va", "valence", "arousal", "intensity")
_TAGGED_TERMS = {"target_tags": "aspect", "aspect_tags": "aspect", "opinion_tags": "opinion"}
_VERDICTS = ({"yes", "no"}, {"true", "false"})
_Sample = list[dict[str, Any]]


def has_labels(sample: _Sample) -> bool:
    """Many tables of reviews have a category and a sentiment, so flat rows need an aspect."""
    flat = roles.elements_named(by_column(sample))
    return any(_label_columns(sample).values()) or {"aspect", "polarity"} <= flat


def read(records: Records, column: str, own_fields: Collection[str]) -> Iterable[Sentence]:
    sample = records.sample()
    listed = _label_columns(sample)
    if halves := _paired_columns(sample, listed):
        return _sentences(records, column, partial(_paired_labels, *halves))
    if listed:
        return _sentences(records, column, partial(_listed_labels, _richest(listed)))
    others = [name for name in by_column(sample) if name != column]
    if not {"aspect", "category"} & roles.elements_named(others):
        raise ValueError(
            "it has no labels. Expected a list of them with each text, or columns such as aspect "
            f"and polarity. Beside the text, it has: {', '.join(others[:30]) or 'nothing'}."
        )
    extra = {*_EXTRA_COLUMNS, *map(str.lower, own_fields)}
    fields = [name for name in others if roles.role_of(name) or name.lower() in extra]
    labels_of = partial(_row_labels, fields, _verdict_column(sample, column))
    return labels.merged(_sentences(records, column, labels_of))


def _sentences(
    records: Records, column: str, labels_of: Callable[[Row], list[Label]]
) -> Iterator[Sentence]:
    for row in records.rows():
        with located(row.location):
            text = text_of(row, column)
        yield Sentence(row.location, text, partial(labels_of, row))


def _label_columns(sample: _Sample) -> dict[str, set[str]]:
    """The columns that hold lists of labels, each with the elements that its labels name."""
    columns = {}
    for name, cells in by_column(sample).items():
        lists = []
        for cell in cells:
            with suppress(ValueError):
                lists.append(_as_list(cell))
        raw = [label for cell_labels in lists for label in cell_labels]
        is_named = any(map(_LIST_NAME.fullmatch, names.words_of(name)[-1:]))
        if elements := {element for label in raw for element in _shown_elements(label, is_named)}:
            columns[name] = elements
        elif is_named and lists and all(isinstance(label, dict | list | tuple) for label in raw):
            columns[name] = set()
    return columns


def _shown_elements(label: object, is_named: bool) -> set[str]:
    if isinstance(label, dict):
        named = roles.elements_named(flattened(label))
        # A product's details may have a category, and a picture a label.
        return named if is_named or len(named) > 1 or named & {"aspect", "opinion"} else set()
    if isinstance(label, list | tuple) and (is_named or any(map(labels.polarity_word, label))):
        return {"aspect", "polarity"}
    return set()


def _richest(listed: Mapping[str, set[str]]) -> str:
    """Pick the label column. One with terms wins over a separate list of categories."""
    columns = [name for name in listed if listed[name] & {"aspect", "opinion"}]
    columns = columns or [name for name in listed if listed[name]] or list(listed)
    if len(columns) > 1:
        raise ValueError(f"it has labels under {' and '.join(map(repr, columns))}. Keep one list.")
    return columns[0]


def _listed_labels(column: str, row: Row) -> list[Label]:
    if column not in row.cells:
        raise ValueError(f"it has no {column!r}.")
    raw = [] if labels.is_null(row.cells[column]) else _as_list(row.cells[column])
    return [part for label in raw for part in _for_each_run(_within_task(label, row))]


def _for_each_run(label: Label) -> list[Label]:
    """A field of tagged words may mark several terms, each of which makes a label."""
    if not isinstance(label, dict):
        return [label]
    rest, runs = dict(label), {}
    for name, term in _TAGGED_TERMS.items():
        if indices := spans.tagged_runs(rest.get(name)):
            runs[term] = indices
            del rest[name]
    return [rest | dict(zip(runs, choice, strict=True)) for choice in product(*runs.values())]


def _paired_columns(sample: _Sample, listed: Iterable[str]) -> tuple[str, str] | None:
    """A list of aspects and one of opinions, if an `index` on each says which belong together."""
    named = {roles.role_of(name): name for name in listed}
    aspects, opinions = (named.get((term, "value")) for term in TERMS)
    if not aspects or not opinions:
        return None
    halves = (half for cells in sample for half in _as_list(cells.get(opinions) or []))
    is_paired = all(isinstance(half, dict) and "index" in half for half in halves)
    return (aspects, opinions) if is_paired else None


def _paired_labels(aspects: str, opinions: str, row: Row) -> list[Label]:
    pairs: dict[str, tuple[list[Any], list[Any]]] = {}
    for side, column in enumerate((aspects, opinions)):
        for half in _listed_labels(column, row):
            if not isinstance(half, dict) or "index" not in half:
                raise ValueError(f"a label under {column!r} has no index to pair it by.")
            pairs.setdefault(str(half["index"]), ([], []))[side].append(half)
    return [
        aspect | {"opinion": opinion}
        for left, right in pairs.values()
        for aspect, opinion in product(left or [{}], right or [None])
    ]


def _verdict_column(sample: _Sample, column: str) -> str | None:
    """A table may try each polarity on each aspect, and say with yes or no which of them holds."""
    columns = by_column(sample)

    def distinct(elements: Iterable[str]) -> int:
        keys = [column, *(name for name in columns if roles.elements_named([name]) & {*elements})]
        return len({str([cells.get(name) for name in keys]) for cells in sample})

    if distinct(ELEMENTS) < 2 * distinct({*ELEMENTS} - {"polarity"}):
        return None
    answers = {name: {str(cell).lower() for cell in cells} for name, cells in columns.items()}
    return next((name for name in columns if answers[name] in _VERDICTS), None)


def _row_labels(columns: Sequence[str], verdict: str | None, row: Row) -> list[Label]:
    if verdict and str(row.cells.get(verdict)).lower() in ("no", "false"):
        return []
    label = {name: row.cells.get(name) for name in columns}
    if any(isinstance(value, list) for value in label.values()):
        return _as_list(label)
    return [_within_task(label, row)]


def _within_task(label: Label, row: Row) -> Label:
    """Drop the elements outside the row's task: `predict` writes a key for every element."""
    if not isinstance(label, dict) or not (task := stored_elements(row.cells)):
        return label
    return {name: value for name, value in label.items() if name in task or name not in ELEMENTS}


def _as_list(cell: object) -> list[Any]:
    """A list, a list written as text, or an object with a list for each field."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        return labels.parse_list(cell)
    if isinstance(cell, list):
        return cell
    if isinstance(cell, dict) and cell and all(isinstance(row, list) for row in cell.values()):
        if len(set(map(len, cell.values()))) == 1:
            return [dict(zip(cell, row, strict=True)) for row in zip(*cell.values(), strict=True)]
        raise ValueError(f"the lists {', '.join(cell)} differ in length.")
    raise ValueError("the labels are not a list of tuples.")
