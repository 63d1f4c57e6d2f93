"""Reads the raw labels of a whole file as tuples, each tied to its text."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from absa_engine.data.labelled import labels, own_fields, roles, spans
from absa_engine.data.labelled.labels import Label, Sentence
from absa_engine.data.labelled.roles import Parts
from absa_engine.data.text_files import located
from absa_engine.data.tying import tied
from absa_engine.schema import ELEMENTS, TERMS, Example, Fields, SentimentTuple, Span


class _Entry(NamedTuple):
    row: int
    sentence: Sentence
    label: Any  # a raw Label, or Parts after `_by_role`


def as_examples(
    sentences: Sequence[Sentence], named: Fields, own_polarities: Collection[str]
) -> list[Example]:
    own_codes = labels.own_codes(own_polarities)
    by_role = _by_role(list(_raw(sentences)), named, own_codes)
    entries = [entry for entry in by_role if not _is_placeholder(entry.label)]
    present = own_fields.present([entry.label.extra for entry in entries], named)
    _find_categories_named_aspect(entries)
    elements = _elements([entry.label for entry in entries]) if entries else ELEMENTS
    counting = spans.counting_of(list(_claims(entries)))
    polarities = (entry.label.values.get("polarity") for entry in entries)
    # The forms with a category and spans alone are those of ACOS, which counts from zero.
    is_acos = all("aspect" not in entry.label.values for entry in entries) and elements == ELEMENTS
    codes = own_codes or labels.polarity_codes(polarities, from_zero=is_acos)
    tuples: list[list[SentimentTuple]] = [[] for _ in sentences]
    for row, sentence, fields in entries:
        with located(sentence.location):
            fields.extra = own_fields.checked(fields.extra, present)
            tuples[row].append(_tuple(sentence.text, fields, counting, codes))
    examples = (tied(s.text, group, elements) for s, group in zip(sentences, tuples, strict=True))
    return [replace(example, fields=present) for example in examples]


def _raw(sentences: Sequence[Sentence]) -> Iterator[_Entry]:
    first_shape = None
    for row, sentence in enumerate(sentences):
        with located(sentence.location):
            for label in sentence.labels():
                if not isinstance(label, dict | list | tuple):
                    raise ValueError(f"the label {label!r:.60} is neither a tuple nor an object.")
                if not label:
                    continue
                first_shape = first_shape or _shape(label)
                if _shape(label) != first_shape:
                    raise ValueError(
                        "a label has other elements than the labels before it. "
                        "Give each task a file of its own."
                    )
                yield _Entry(row, sentence, label)


def _shape(label: Label) -> object:
    return dict if isinstance(label, dict) else [isinstance(v, list | tuple) for v in label]


def _by_role(
    entries: Sequence[_Entry], named: Fields, own_codes: dict[str, str]
) -> Iterator[_Entry]:
    positions = None
    if entries and not isinstance(entries[0].label, dict):
        texts = [entry.sentence.text for entry in entries]
        positions = roles.roles_by_position(
            texts, [entry.label for entry in entries], named, own_codes
        )
    for row, sentence, label in entries:
        with located(sentence.location):
            fields = (
                roles.by_position(label, positions) if positions else roles.by_name(label, named)
            )
        yield _Entry(row, sentence, fields)


def _is_placeholder(fields: Parts) -> bool:
    """Some files give a sentence without opinions one label that says nothing."""
    has_span = any(
        bounds.first >= 0 for term, bounds in fields.indices.items() if term not in fields.values
    )
    has_valence = not labels.is_null(fields.extra.get("valence"))
    says_nothing = not has_span and all(map(labels.is_null, fields.values.values()))
    return says_nothing and bool(fields.values) and not has_valence


def _find_categories_named_aspect(entries: Sequence[_Entry]) -> None:
    """Many files say "aspect" for a category. Its few values are then seldom in the text."""
    all_fields = [entry.label for entry in entries]
    if any(fields.indices or "category" in fields.values for fields in all_fields):
        return
    aspects = [fields.values.get("aspect") for fields in all_fields]
    share = roles.share_in_text((entry.sentence.text for entry in entries), aspects)
    if share is not None and share < 0.5 and 2 * len(set(map(str, aspects))) <= len(aspects):
        for fields in all_fields:
            fields.values["category"] = fields.values.pop("aspect", None)


def _elements(parsed: Sequence[Parts]) -> tuple[str, ...]:
    """A null term is implicit, but a category or a polarity that is always null is absent."""

    def is_labelled(element: str, fields: Parts) -> bool:
        if element in TERMS:
            return element in fields.values or element in fields.indices
        return not labels.is_null(fields.values.get(element))

    elements = tuple(name for name in ELEMENTS if any(is_labelled(name, label) for label in parsed))
    if not {"aspect", "category"} & set(elements):
        fields = ", ".join([*parsed[0].values, *parsed[0].extra])
        raise ValueError(f"its labels name neither an aspect nor a category, only: {fields}.")
    return elements


def _claims(entries: Sequence[_Entry]) -> Iterator[spans.Claim]:
    for _, sentence, fields in entries:
        for term, indices in fields.indices.items():
            spelt = roles.spelling(fields.values.get(term))
            if term not in fields.values or not labels.is_null(spelt, sentence.text):
                yield spans.Claim(sentence.text, indices, spelt and str(spelt))


def _tuple(
    text: str, fields: Parts, counting: spans.Counting, codes: dict[str, str]
) -> SentimentTuple:
    (aspect, aspect_span), (opinion, opinion_span) = (
        _term(text, fields, term, counting) for term in TERMS
    )
    category = _string(fields.values.get("category"), "")
    polarity = labels.polarity(fields.values.get("polarity"), codes)
    extra = dict(fields.extra)
    confidence = extra.pop("confidence") if type(extra.get("confidence")) in (int, float) else 1.0
    return SentimentTuple(
        aspect, category, opinion, polarity, aspect_span, opinion_span, confidence, extra=extra
    )


def _term(
    text: str, fields: Parts, term: str, counting: spans.Counting
) -> tuple[str | None, Span | None]:
    indices = fields.indices.get(term)
    if term not in fields.values:
        span = indices and spans.span_of(text, indices, counting)
        return (text[slice(*span)].strip() or None, span) if span else (None, None)
    spelt = _string(roles.spelling(fields.values[term]), text)
    # If the term is spelt out, indices only pick its occurrence, so wrong ones are ignored.
    with suppress(ValueError):
        return spelt, spans.span_of(text, indices, counting) if indices else None
    return spelt, None


def _string(value: object, text: str) -> str | None:
    if labels.is_null(value, text):
        return None
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.60} is not a term or a category. Expected text or null.")
    return value.strip()
