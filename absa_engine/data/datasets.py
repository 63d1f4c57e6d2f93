"""Reads a labelled data set in any supported format."""

import warnings
from collections.abc import Collection, Iterable, Mapping

from absa_engine.data.columns import choose_column
from absa_engine.data.compression import File
from absa_engine.data.forms import RECORD_FORMS, Form, check_sheet, form_of, open_records
from absa_engine.data.labelled import line_forms, record_forms, xml_forms
from absa_engine.data.labelled.examples import as_examples
from absa_engine.data.labelled.labels import Sentence
from absa_engine.data.text_files import located
from absa_engine.data.tying import untied_terms
from absa_engine.schema import Example, Fields, Labels, Number, check_labels


def read_dataset(
    path: File,
    column: str | None = None,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    fields: Fields | None = None,
    polarities: Collection[str] | None = None,
) -> list[Example]:
    """Read labelled lines, XML, JSON or a table. `column` names the texts in the last two.

    `fields` and `polarities` say what the labels hold beyond the usual, as a template does.
    """
    fields, polarities = fields or {}, polarities or ()
    if isinstance(polarities, str):
        raise ValueError("polarities must be a list of labels, not one string.")
    check_labels(polarities, "Polarity labels")
    if not isinstance(fields, Mapping) or not all(
        isinstance(kind, Labels | Number) for kind in fields.values()
    ):
        raise ValueError(f"fields must map each name to Labels or a Number, not {fields!r}.")
    with located(path):
        form = form_of(path, encoding, is_table=bool(column))
        check_sheet(form, sheet)
        if form in RECORD_FORMS:
            records = open_records(path, form, column, sheet, encoding)
            sentences = record_forms.read(records, choose_column(path, records, column), fields)
        else:
            sentences = sentences_of(path, form, encoding)
        if not (examples := as_examples(list(sentences), fields, polarities)):
            raise ValueError("the file holds no sentences.")
    if untied := untied_terms(examples):
        warnings.warn(
            f"{path}: gold terms that are not in their text: {len(untied)}, such as {untied[0]!r}. "
            "They are kept, without a span.",
            stacklevel=2,
        )
    return examples


def is_dataset(
    path: File, encoding: str | None = None, *, column: str | None = None, sheet: str | None = None
) -> bool:
    with located(path):
        form = form_of(path, encoding, is_table=bool(column))
        if form not in RECORD_FORMS:
            return form is not Form.PLAIN
        return record_forms.has_labels(open_records(path, form, column, sheet, encoding).sample())


def sentences_of(path: File, form: Form, encoding: str | None) -> Iterable[Sentence]:
    """Read the formats without columns: XML and labelled lines."""
    return (xml_forms if form is Form.XML else line_forms).read(path, encoding)
