"""Writes each input row with its answer, as JSON Lines, CSV, Parquet or a table to read."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from absa_engine.data.answers import ANSWER_KEYS, Answer, answer_types
from absa_engine.data.cells import as_json, as_string, inert
from absa_engine.data.compression import plain_name
from absa_engine.schema import ELEMENTS, TERMS, Fields
from absa_engine.terminal_output import printable

_Results = Iterable[tuple[Mapping[str, Any], str, Answer]]  # a row's cells, its text, its answer

_SPAN_COLUMNS = tuple(f"{term}_{end}" for term in TERMS for end in ("start", "end"))
TUPLE_COLUMNS = (*ELEMENTS, *_SPAN_COLUMNS, "confidence")
FLAT_COLUMNS = ("row", *TUPLE_COLUMNS, "truncated", "error", "elements")  # of CSV and TSV
_ROWS_IN_A_GROUP = 10_000


@dataclass(frozen=True)
class Layout:
    """The input's columns, with the kinds of value that each holds, and the tuples' fields."""

    kinds: Mapping[str, set[type]]
    text_column: str
    types: Mapping[str, Any]  # Arrow's, where the input has them
    fields: Fields

    def names_beside(self, reserved: Iterable[str]) -> dict[str, str]:
        """Map input columns to output names. One that clashes with `reserved` gets `input_`."""
        taken, names = {name.casefold() for name in reserved}, {}
        for name in self.kinds:
            new = name
            while new.casefold() in taken or (new != name and new in self.kinds):
                new = f"input_{new}"
            names[name] = new
        return names

    def beside_text(self) -> dict[str, str]:
        """The same for JSON Lines and Parquet, which write `text` themselves."""
        names = self.names_beside(["text", *ANSWER_KEYS])
        if self.text_column.casefold() == "text":
            names.pop(self.text_column, None)
        return names


def form_of(path: Path) -> str:
    name = plain_name(path)
    suffix = name.suffix.lower()[1:]
    if suffix in ("xlsx", "xls", "ods"):
        raise ValueError(f"Workbooks are not written. Name {name.stem}.csv, which opens in one.")
    return suffix if suffix in ("csv", "tsv", "parquet") else "jsonl"


def json_line(record: object) -> bytes:
    # A lone surrogate from a JSON input becomes the escape that it was read from.
    return (json.dumps(record, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def _write_json_lines(file: IO[bytes], layout: Layout, results: _Results) -> None:
    names = layout.beside_text()
    for cells, text, answer in results:
        copied = {names[name]: as_json(value) for name, value in cells.items() if name in names}
        file.write(json_line(copied | {"text": text} | answer))


def _write_delimited(file: IO[bytes], layout: Layout, results: _Results, separator: str) -> None:
    """A row for each tuple, and one for a text that has none."""
    after_elements = FLAT_COLUMNS.index(ELEMENTS[-1]) + 1
    reserved = [*FLAT_COLUMNS[:after_elements], *layout.fields, *FLAT_COLUMNS[after_elements:]]
    # A text that is nested in another cell gets a column of its own.
    text_column = [] if layout.text_column in layout.kinds else ["text"]
    names = layout.names_beside(reserved + text_column)
    # Excel reads UTF-8 only after a byte-order mark.
    stream = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
    # With all text in quotes, a spreadsheet that splits at semicolons finds no new cell in it.
    writer = csv.writer(stream, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(inert, [reserved[0], *names.values(), *text_column, *reserved[1:]]))
    for number, (cells, text, answer) in enumerate(results, start=1):
        copied = [number, *map(inert, [*map(cells.get, names), *[text] * len(text_column)])]
        elements = " ".join(answer.get("elements", ()))
        for stored in answer["tuples"] or [{}]:
            spans = (end for term in TERMS for end in stored.get(f"{term}_span") or (None, None))
            rest = stored.get("confidence"), answer["truncated"], answer.get("error"), elements
            writer.writerow([*copied, *map(inert, [*_values(stored, layout), *spans, *rest])])
    stream.detach()


def _values(stored: Mapping[str, Any], layout: Layout) -> list[Any]:
    """A stored tuple's elements, and then its fields."""
    return [*map(stored.get, ELEMENTS), *map(stored.get("extra", {}).get, layout.fields)]


def _write_parquet(file: IO[bytes], layout: Layout, results: _Results) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    names = layout.beside_text()
    simple: list[tuple[set[type], Any]]
    simple = [({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64())]
    types = {
        name: next((kind for kinds, kind in simple if set() < layout.kinds[name] <= kinds), None)
        for name in names
    } | dict(layout.types)
    columns = {new: types[name] or pa.string() for name, new in names.items()}
    schema = pa.schema(columns | {"text": pa.string()} | answer_types(layout.fields))

    def record(cells: Mapping[str, Any], text: str, answer: Answer) -> dict[str, Any]:
        copied = {
            new: cells.get(name) if types[name] else as_string(cells.get(name))
            for name, new in names.items()
        }
        return copied | {"text": as_string(text)} | answer

    records = (record(*result) for result in results)
    with parquet.ParquetWriter(file, schema) as writer:
        for group in _groups(records, _ROWS_IN_A_GROUP):
            writer.write_table(pa.Table.from_pylist(group, schema))


def _write_table(file: IO[bytes], layout: Layout, results: _Results) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    stream = io.TextIOWrapper(file, "utf-8", newline="")
    console = Console(file=stream)
    for group in _groups(results, 50):
        table = Table("text", *ELEMENTS, *layout.fields, "confidence", box=box.SIMPLE_HEAD)
        for column in table.columns:
            column.overflow = "fold"
        for _, text, answer in group:
            rows = [
                [
                    *(as_string(v) or "-" for v in _values(stored, layout)),
                    f"{stored['confidence']:.2f}",
                ]
                for stored in answer["tuples"]
            ] or [["(error)" if "error" in answer else "(none)"]]
            for index, row in enumerate(rows + [["(cut short)"]] * answer["truncated"]):
                table.add_row(*(Text(printable(cell)) for cell in ["" if index else text, *row]))
        console.print(table)
    stream.detach()


WRITERS: dict[str, Callable[[IO[bytes], Layout, _Results], None]] = {
    "jsonl": _write_json_lines,
    "csv": partial(_write_delimited, separator=","),
    "tsv": partial(_write_delimited, separator="\t"),
    "parquet": _write_parquet,
    "table": _write_table,
}


def _groups(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    while group := list(islice(remaining, size)):
        yield group
