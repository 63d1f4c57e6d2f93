"""CSV and TSV as rows of cells, whatever the separator."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from absa_engine.data import headers

_SEPARATORS = ",;\t|"
Cells = tuple[int, list[str]]  # with the number of its first line


def separator_of(sample: list[str], column: str | None) -> str:
    """The one under which the header names the texts, and the most rows fit the header."""

    def merit(separator: str) -> tuple[bool, bool, float, int]:
        parsed = [row for _, row in rows(sample, separator) if any(row)]
        try:
            header, *body = parsed[headers.header_index(parsed, column) :]
        except ValueError:
            return False, len(parsed[0]) > 1 if parsed else False, 0, 0
        fitting = sum(len(row) == len(header) for row in body) / max(len(body), 1)
        named = any(headers.names_text(cell, column) for cell in header)
        return named, len(header) > 1 and fitting > 0.5, fitting, len(header)

    return max(_SEPARATORS, key=merit)


def has_header(sample: list[str]) -> bool:
    """Whether a file with no telling name is a table: a spreadsheet's "Unicode text", say."""
    for separator in _SEPARATORS:
        for _, row in islice(rows(sample, separator), 1):
            # Prose has a space after its commas.
            is_header = not any(cell.startswith(" ") for cell in row)
            if is_header and len(row) > 1 and any(headers.names_text(c, None) for c in row):
                return True
    return False


def rows(lines: Iterable[str], separator: str) -> Iterator[Cells]:
    """A quote that opens no well-formed cell is text, so that it swallows no later row."""
    source, again, taken = iter(lines), deque[str](), list[str]()

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(source, None)) is not None:
            taken.append(line)
            yield line

    number, reader = 1, csv.reader(feed(), delimiter=separator, strict=True)
    while True:
        taken.clear()
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            row = taken[0].rstrip("\r\n").split(separator)
            reader = csv.reader(feed(), delimiter=separator, strict=True)
        yield number, row
        number += len(taken)
