"""Finds a table's header among its first rows, and the column that holds the texts."""

import re
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

_TEXT_NAMES = frozenset(
    "text texts review reviews reviewtext reviewbody reviewcontent sentence sentences "  # noqa: SIM905
    "comment comments content body feedback".split()
)
_NAME = re.compile(r"[^\W\d][\w./#()%-]*( [\w./#()%-]+){0,2}(?<![.])")
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def names_text(cell: object, column: str | None) -> bool:
    """Whether a header's cell is the `column` asked for, or else a usual name for texts."""
    if not isinstance(cell, str) or len(cell) > 200:
        return False
    return _key(cell) == _key(column) if column else _key(cell) in _TEXT_NAMES


def header_index(rows: Sequence[Sequence[Any]], column: str | None) -> int:
    """The rows before it are titles. They fill fewer cells than the table's own."""
    filled = [sum(not is_blank(cell) for cell in row) for row in rows]
    if not any(filled):
        raise ValueError("the table is empty.")
    first_full = filled.index(max(filled))
    written = [index for index, count in enumerate(filled) if count]
    reach = written[:3] if max(filled) == 1 else range(first_full + 1)
    named = [
        index
        for index in reach
        if any(names_text(cell, column) for cell in rows[index])
        and (filled[index] > 1 or max(filled) <= 2)
    ]
    if named:
        return max(named, key=lambda index: (not _has_number(rows[index]), filled[index], index))
    # A header may leave one cell blank, as over the row numbers of a data frame.
    nearly_full = max(max(filled) - 1, min(max(filled), 2))
    header = next(index for index in written if filled[index] >= nearly_full)
    if not column and _has_number(rows[header]):
        raise ValueError("the table has no header row. Add one, with the column name text.")
    return header


def distinct_names(cells: Iterable[Any]) -> list[str]:
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, start=1):
        name = f"column_{number}" if is_blank(cell) else str(cell).strip()
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


def text_column(names: Sequence[str], sample: Sequence[dict[str, Any]], column: str | None) -> str:
    """The one that is asked for, or has a usual name, or alone holds prose."""
    if column and column in names:
        return column
    found = [name for name in names if names_text(name, column)]
    prose = [name for name in names if _is_prose([row.get(name) for row in sample])]
    if not column and not found:
        # A first review could pass for a name of several words.
        lone_phrase = len(names) == 1 and " " in names[0]
        found = [name for name in prose if _NAME.fullmatch(name) and not lone_phrase]
        found = found if len(prose) == 1 else []
    elif not column:
        # "review" may hold the stars, and another column the text.
        found = [name for name in found if name in prose or not prose]
    if len(found) == 1:
        return found[0]
    problem = (
        f"there is no column {column!r}" if column else "it is unclear which column is the text"
    )
    listed = ", ".join(repr(name[:40]) for name in names[:30])
    raise ValueError(f"{problem}. The header has {listed}. Name one with --column.")


def _key(name: str) -> str:
    return re.sub(r"[\s_./-]", "", name.casefold())


def _has_number(row: Sequence[Any]) -> bool:
    return any(_NUMBER.fullmatch(str(cell).strip()) for cell in row)


def _is_prose(cells: Sequence[Any]) -> bool:
    """Three words a cell. In scripts without spaces, two characters count as a word."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    words = (len(text.split()) + sum(c >= "\u0e00" for c in text[:99]) / 2 for text in texts)
    return bool(texts) and fmean(words) >= 3
