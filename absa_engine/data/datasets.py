"""Opens a labelled data set, and hands it to the reader that its content calls for."""

import warnings
from collections.abc import Sequence

from absa_engine.data import json_lines, labelled_lines, semeval
from absa_engine.data.labels import Labelled
from absa_engine.data.text_files import File, first_lines, lines, located
from absa_engine.data.tying import tied, untied_terms
from absa_engine.schema import ELEMENTS, Example


def read_dataset(path: File, *, encoding: str | None = None) -> list[Example]:
    """Read `text####[labels]` lines, ACOS TSV, JSON Lines, or SemEval 2014 or 2016 XML."""
    with located(path):
        head = first_lines(path, encoding)
        if semeval.is_xml(head):
            sentences = semeval.read(path, encoding)
        else:
            sentences = _read_lines(path, encoding, head)
        if not sentences:
            raise ValueError("the file holds no sentences.")
    elements = next((one.elements for one in sentences if one.elements), ELEMENTS)
    examples = [tied(one.text, one.tuples, elements) for one in sentences]
    if untied := untied_terms(examples):
        warnings.warn(
            f"{path}: gold terms that are not in their text: {len(untied)}, such as {untied[0]!r}. "
            "They are kept, without a span.",
            stacklevel=2,
        )
    return examples


def is_dataset(path: File, encoding: str | None = None) -> bool:
    with located(path):
        head = first_lines(path, encoding)
    forms = labelled_lines.has_marker, labelled_lines.has_word_spans, json_lines.has_labels
    return semeval.is_xml(head) or any(2 * sum(map(form, head)) > len(head) for form in forms)


def _read_lines(path: File, encoding: str | None, head: Sequence[str]) -> list[Labelled]:
    read = labelled_lines.read_marked
    if not any(map(labelled_lines.has_marker, head)):
        if any(line.lstrip().startswith("{") for line in head):
            read = json_lines.read_labelled
        elif any(map(labelled_lines.has_word_spans, head)):
            read = labelled_lines.read_word_spans
    sentences, elements = [], None
    for number, line in enumerate(lines(path, encoding), start=1):
        if line.strip():
            with located(f"line {number}"):
                sentences.append(sentence := read(line.rstrip("\r\n")))
                elements = elements or sentence.elements
                if sentence.elements not in (None, elements):
                    raise ValueError("it has other elements than the labels before it.")
    return sentences
