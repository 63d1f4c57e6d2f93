"""Checks on the parts of a template."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from absa_engine.grammar import placeholders
from absa_engine.schema import ELEMENTS, TERMS, Fields, Labels, Number, check_labels

# A field gets a column of its own, beside these, in CSV files and in reports.
_TAKEN_NAMES = (
    *ELEMENTS,
    *(f"{term}_{end}" for term in TERMS for end in ("start", "end")),
    *("row", "text", "confidence", "truncated", "error", "elements", "tuple", "all"),
)


def check_placeholders(setting: str, text: str, known: Sequence[str]) -> None:
    for name in placeholders.names(text):
        if name not in known:
            choices = ", ".join(f"{{{key}}}" for key in known) or "none"
            raise ValueError(
                f"The template's {setting} has the unknown placeholder {{{name}}}. It may have "
                f"{choices}. For the braces themselves, write {{{{{name}}}}}."
            )


def check_labels_and_words(polarity_words: Any, implicit_words: Mapping[str, str]) -> None:
    if not isinstance(polarity_words, Mapping) or not polarity_words:
        raise ValueError("polarity_words must map each polarity label to the model's word for it.")
    check_labels(polarity_words, "Polarity labels")
    check_labels(polarity_words.values(), "Polarity words")
    if not all(map(str.strip, implicit_words.values())):
        raise ValueError("Implicit words cannot be blank.")


def checked_fields(fields: Any, slots: Collection[str], markers: Collection[str]) -> Fields:
    if not isinstance(fields, Mapping):
        raise ValueError(f"fields must map each name to Labels or a Number, not {fields!r}.")
    for name in fields:
        if not isinstance(name, str) or not name.isidentifier() or name.lower() in _TAKEN_NAMES:
            raise ValueError(
                f"A field cannot be named {name!r}. Give it one word of letters, digits and _, "
                f"other than {', '.join(_TAKEN_NAMES)}."
            )
        if name not in slots:
            raise ValueError(f"The layout lacks the field {name!r}. Add {{{name}}} to it.")
        if name in markers:
            raise ValueError(
                f"The field {name!r} keeps its place in every order, so its marker is plain text "
                "of the layout. Take it out of markers."
            )
    return {name: _kind(name, settings) for name, settings in fields.items()}


def _kind(name: str, settings: Any) -> Labels | Number:
    """JSON gives a kind as an object of its arguments."""
    if isinstance(settings, Labels | Number):
        return settings
    keys = set(settings) if isinstance(settings, Mapping) else set()
    if keys == {"labels"}:
        return Labels(**settings)
    if keys - {"decimals"} == {"low", "high"}:
        return Number(**settings)
    raise ValueError(
        f"The field {name!r} must be Labels or a Number, not {settings!r}. In JSON, write "
        '{"labels": ["direct", "indirect"]} or {"low": 1, "high": 9, "decimals": 2}.'
    )
