"""Unlabelled texts with their other columns, streamed from a file of any form."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from absa_engine.data import delimited, headers
from absa_engine.data.datasets import is_dataset, read_dataset
from absa_engine.data.text_files import File, first_lines, json_object, lines, located
from absa_engine.texts import as_text

_SAMPLE_ROWS = 200
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_WORKBOOK_BYTES = 2 << 30  # unpacked; a workbook is read whole


class Row(NamedTuple):
    place: str  # for messages
    cells: dict[str, Any]
    error: str | None = None


@dataclass(frozen=True)
class Inputs:
    rows: Callable[[], Iterator[Row]]  # each call reads the file anew
    column: str = "text"
    are_sentences: bool = False  # as a data set's are
    types: dict[str, Any] = field(default_factory=dict)  # Arrow's, where the file has them

    @classmethod
    def of(cls, texts: Sequence[str], *, are_sentences: bool = False) -> "Inputs":
        def rows() -> Iterator[Row]:
            return (Row(f"text {number}", {"text": text}) for number, text in enumerate(texts, 1))

        return cls(rows, are_sentences=are_sentences)

    def text_of(self, row: Row) -> str:
        """Raises ValueError for a bad row."""
        if row.error:
            raise ValueError(row.error)
        if self.column not in row.cells:
            raise ValueError(f"it has no {self.column!r}.")
        cell = row.cells[self.column]
        is_number = type(cell) in (int, float) and cell == cell  # as a spreadsheet reads "10"
        return str(cell) if is_number else as_text(cell)


def open_inputs(path: File, column: str | None = None, encoding: str | None = None) -> Inputs:
    """Text, CSV, TSV, a workbook, JSON Lines, Parquet, or the texts of a labelled data set."""
    with Path(path).open("rb") as file:
        start = file.read(4)
    if start != b"PAR1" and start not in _WORKBOOK_STARTS and is_dataset(path, encoding):
        texts = [example.text for example in read_dataset(path, encoding=encoding)]
        return Inputs.of(texts, are_sentences=True)
    with located(path):
        types: dict[str, Any] = {}
        rows: Callable[[], Iterator[Row]] | None
        if start == b"PAR1":
            rows, types = _parquet(path)
        elif start in _WORKBOOK_STARTS:
            rows = partial(_under_header, _workbook(path, column), column, "row")
        else:
            rows = _text_table(path, column, encoding)
        if rows is None:
            return Inputs(partial(_named, path, partial(_plain_lines, path, encoding)))
        sample = [row.cells for row in islice(rows(), _SAMPLE_ROWS) if not row.error]
        if not (names := list(dict.fromkeys(name for cells in sample for name in cells))):
            raise ValueError(next((row.error for row in rows()), None) or "the table has no rows.")
        found = headers.text_column(names, sample, column)
    return Inputs(partial(_named, path, rows), found, types=types)


def read_texts(path: File, column: str | None = None, *, encoding: str | None = None) -> list[str]:
    """The texts of a file of any form. A missing value is "", and a bad row is an error."""
    inputs, texts = open_inputs(path, column, encoding), []
    for row in inputs.rows():
        with located(f"{path}: {row.place}"):
            texts.append(inputs.text_of(row))
    return texts


def _named(path: File, rows: Callable[[], Iterator[Row]]) -> Iterator[Row]:
    with located(path):
        yield from rows()


def _text_table(
    path: File, column: str | None, encoding: str | None
) -> Callable[[], Iterator[Row]] | None:
    """None for plain text."""
    head, suffix = first_lines(path, encoding), Path(path).suffix.lower()
    records = sum(line.lstrip().startswith('{"') for line in head)
    if suffix == ".json" and 2 * records <= len(head):
        raise ValueError("save the JSON as JSON Lines, with one object a line.")
    if suffix in (".jsonl", ".ndjson") or 2 * records > len(head):
        return partial(_json_records, path, encoding)
    if not (column or suffix in (".csv", ".tsv", ".tab") or delimited.has_header(head)):
        return None
    separator = delimited.separator_of(list(islice(lines(path, encoding), _SAMPLE_ROWS)), column)
    return partial(
        _under_header, lambda: delimited.rows(lines(path, encoding), separator), column, "line"
    )


def _plain_lines(path: File, encoding: str | None) -> Iterator[Row]:
    for number, line in enumerate(lines(path, encoding), start=1):
        yield Row(f"line {number}", {"text": line.rstrip("\r\n")})


def _json_records(path: File, encoding: str | None) -> Iterator[Row]:
    for number, line in enumerate(lines(path, encoding), start=1):
        if line.strip():
            try:
                yield Row(f"line {number}", json_object(line))
            except ValueError as error:
                yield Row(f"line {number}", {}, str(error))


def _under_header(
    grid: Callable[[], Iterable[tuple[int, Sequence[Any]]]], column: str | None, unit: str
) -> Iterator[Row]:
    top = [cells for _, cells in islice(grid(), 50)]
    index = headers.header_index(top, column)
    names = headers.distinct_names(top[index])
    width = len(names)
    for number, cells in islice(grid(), index + 1, None):
        # A data frame of one column writes a missing value as "".
        if all(map(headers.is_blank, cells)) and not (width == 1 and cells == [""]):
            continue
        fits = all(map(headers.is_blank, cells[width:]))
        error = None if fits else f"it has {len(cells)} cells under a header of {width}."
        filled = [*cells, *[None] * (width - len(cells))]
        yield Row(f"{unit} {number}", dict(zip(names, filled, strict=False)), error)


def _workbook(path: File, column: str | None) -> Callable[[], Iterator[tuple[int, list[Any]]]]:
    """The only sheet that holds anything, or else the only one with the text column."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > _MAX_WORKBOOK_BYTES:
                    raise ValueError("the workbook unpacks to over 2 GB. Save it as CSV.")
        with Path(path).open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        every = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
        sheets = [sheet for sheet in every if sheet.height]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"it is not a workbook that can be read: {error}.") from None
    if len(sheets) > 1:
        tops = ([cell for row in islice(one.iter_rows(), 10) for cell in row] for one in sheets)
        named = [any(headers.names_text(cell, column) for cell in top) for top in tops]
        if named.count(True) != 1:
            listed = ", ".join(repr(sheet.name) for sheet in sheets)
            raise ValueError(f"it is unclear which of the sheets {listed} to read. Save one alone.")
        sheets = [sheets[named.index(True)]]
    if not sheets:
        raise ValueError("the workbook is empty.")
    return lambda: enumerate((list(map(_cell, row)) for row in sheets[0].iter_rows()), start=1)


def _cell(value: Any) -> Any:
    """A workbook keeps every number as a float."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if value == "" else value


def _parquet(path: File) -> tuple[Callable[[], Iterator[Row]], dict[str, Any]]:
    from pyarrow import parquet

    def rows() -> Iterator[Row]:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            records = (one for batch in file.iter_batches(1024) for one in batch.to_pylist())
            for number, record in enumerate(records, start=1):
                yield Row(f"row {number}", record)

    return rows, {column.name: column.type for column in parquet.read_schema(path)}
