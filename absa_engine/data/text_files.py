"""The lines of a text file, and errors that say where they arose."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

File = str | PathLike[str]
MAX_LINE_CHARACTERS = 5_000_000
_UNDECODED = re.compile("[\udc80-\udcff]")


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file's name, or a line's number, before the errors that arise within."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def lines(path: File, encoding: str | None = None) -> Iterator[str]:
    """With their line ends. Without `encoding`, the file must be UTF-8, UTF-16 or UTF-32."""
    with _open(path, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise ValueError(f"line {number}: the limit is {len(line)} characters a line.")
            if not line.isascii() and _UNDECODED.search(line):
                raise ValueError(
                    f"line {number}: the encoding is not {encoding or 'UTF-8'}. Save the file as "
                    "UTF-8, or name its encoding, as in --encoding windows-1252."
                )
            yield line


def first_lines(path: File, encoding: str | None) -> list[str]:
    """Enough of the lines that are not blank to tell the file's form."""
    with _open(path, encoding) as file:
        every = iter(partial(file.readline, MAX_LINE_CHARACTERS), "")
        return list(islice(filter(str.strip, every), 20))


def read_lines(path: File, encoding: str | None = None) -> list[str]:
    """Every line of a text file, blank ones too."""
    with located(path):
        return [line.rstrip("\r\n") for line in lines(path, encoding)]


def json_object(line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not valid JSON: {error.msg} at column {error.colno}.") from None
    except RecursionError:
        raise ValueError("its JSON is nested too deeply.") from None
    if not isinstance(record, dict):
        raise ValueError("it is not a JSON object.")
    return record


def _open(path: File, encoding: str | None) -> io.TextIOWrapper:
    file = Path(path).open("rb")  # noqa: SIM115
    try:
        name = encoding or json.detect_encoding(file.peek(4))
        return io.TextIOWrapper(file, name, "surrogateescape", newline="")
    except LookupError:
        file.close()
        raise ValueError(f"there is no encoding {encoding!r}.") from None
