"""Opens a file and hands it to the reader that its content calls for."""

from os import PathLike
from pathlib import Path

from absa_engine.data import labelled_lines, semeval
from absa_engine.schema import Example

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")


def read_dataset(path: str | PathLike[str]) -> list[Example]:
    """Read a labelled data set: `text####[labels]` lines, or SemEval 2014 or 2016 XML."""
    try:
        if semeval.is_xml(Path(path)):
            examples = semeval.read(Path(path))
        else:
            examples = labelled_lines.read(_lines(path))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    if not examples:
        raise ValueError(f"{path}: the file holds no sentences.")
    return examples


def read_lines(path: str | PathLike[str]) -> list[str]:
    """Every line of a text file, blank ones too."""
    try:
        return _lines(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_texts(path: str | PathLike[str]) -> list[str]:
    """The texts of a labelled data set, or else the lines of a plain file."""
    if Path(path).suffix.lower() in _TABLE_SUFFIXES:
        raise ValueError(f"{path}: tables are not read. Save the texts as a .txt file, one a line.")
    if not semeval.is_xml(Path(path)):
        lines = read_lines(path)
        if not labelled_lines.is_labelled(lines):
            return lines
    return [example.text for example in read_dataset(path)]


def _lines(path: str | PathLike[str]) -> list[str]:
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return [line.removesuffix("\n") for line in file]
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8 text. Save it as UTF-8.") from None
