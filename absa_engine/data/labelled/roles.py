"""Which field of a label is which element: by its name, or else by what the file's texts show."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean
from typing import Any

from absa_engine.data import names
from absa_engine.data.labelled import labels, own_fields, spans
from absa_engine.data.records import flattened
from absa_engine.schema import ELEMENTS, TERMS, Fields

_ELEMENT_NAMES = {
    "aspect": ("aspect", "aspects", "target", "targets", "term", "terms", "opinion target"),
    "category": ("category", "categories", "aspect category"),
    "opinion": ("opinion", "opinions", "sentiment expression", "polar expression"),
    "polarity": (
        *("polarity", "polarities", "sentiment", "sentiments", "label"),
        *("sentiment polarity", "aspect polarity", "aspect sentiment"),
    ),
}
_ELEMENT_OF = {name: element for element, aliases in _ELEMENT_NAMES.items() for name in aliases}
# A name may end in these and mean the same, as opinion_phrase does.
_FILLERS = ("term", "terms", "phrase", "text", "word", "words", "expression", "label", "char")
_PARTS = {"from": "start", "start": "start", "begin": "start", "to": "end", "end": "end"} | (
    dict.fromkeys(("span", "offsets", "indices"), "span")
)
# The roles of the fields beside the polarity, with the commonest order first.
_ORDERS: dict[int, list[tuple[str, ...]]] = {
    1: [("aspect",), ("category",)],
    2: [("aspect", "category"), ("aspect", "opinion"), ("category", "aspect")],
    3: [
        ("aspect", "category", "opinion"),
        ("aspect", "opinion", "category"),
        ("category", "aspect", "opinion"),
    ],
}
# A field is a term if this share of its values is in the text. Some categories are, as "food" is.
_TERM_SHARE = 2 / 3
_VALENCE_AROUSAL = re.compile(r"(\d+(?:\.\d+)?)#(\d+(?:\.\d+)?)")


@dataclass
class Parts:
    """A label's fields by role. An element may be spelt, or given by indices, or both."""

    values: dict[str, Any] = field(default_factory=dict)
    indices: dict[str, spans.Indices] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    def add_extra(self, name: str, value: Any) -> None:
        if isinstance(value, str) and (pair := _VALENCE_AROUSAL.fullmatch(value)):
            self.extra |= {"valence": float(pair[1]), "arousal": float(pair[2])}
        else:
            self.extra[name] = value


@lru_cache(maxsize=1024)
def role_of(name: str) -> tuple[str, str] | None:
    """An element, and "value", "start", "end" or "span". None for any other field."""
    words = names.words_of(name)
    part = _PARTS[words.pop()] if words and words[-1] in _PARTS else "value"
    if not words:  # `from` and `to` alone are the aspect's
        return None if part == "value" else ("aspect", part)
    while " ".join(words) not in _ELEMENT_OF and len(words) > 1 and words[-1] in _FILLERS:
        words.pop()
    element = _ELEMENT_OF.get(" ".join(words))
    return (element, part) if element and (part == "value" or element in TERMS) else None


def elements_named(field_names: Iterable[str]) -> set[str]:
    return {role[0] for name in field_names if (role := role_of(name)) and role[1] == "value"}


def by_name(label: Mapping[str, Any], own: Collection[str]) -> Parts:
    """`own` names the caller's fields, which are no elements even if one is called `label`."""
    fields, ends = Parts(), dict[tuple[str, str], Any]()
    own_names, others = {name.lower(): name for name in own}, {}
    for name, value in flattened(label).items():
        bare = name.removeprefix("extra.")  # as `predict` nests them
        if bare.lower() in own_names or bare != name:
            fields.add_extra(own_names.get(bare.lower(), bare), value)
        else:
            others[name] = value
    for name, value in _with_one_aspect(others).items():
        element, part = role_of(name) or (None, None)
        indices = spans.as_indices(value) if part == "span" or not isinstance(value, str) else None
        if element is None:
            fields.add_extra(name, value)
        elif part in ("start", "end"):
            ends[element, part] = value
        elif indices and element in TERMS:
            is_pair = part == "span" and len(indices.countings) > 2
            fields.indices[element] = spans.offsets(*indices[:2]) if is_pair else indices
        elif part == "span" and labels.is_null(value):
            continue
        elif fields.values.setdefault(element, value) != value:
            raise ValueError(f"a label has two fields for its {element}. Keep one.")
    for term in TERMS:
        first, last = (ends.get((term, part)) for part in ("start", "end"))
        if not labels.is_null(first) and not labels.is_null(last):
            fields.indices[term] = spans.offsets(_whole_number(first), _whole_number(last))
    return fields


def by_position(label: Sequence[Any], roles: Sequence[tuple[str | None, bool]]) -> Parts:
    fields = Parts()
    for number, (value, (element, is_span)) in enumerate(zip(label, roles, strict=True), start=1):
        if element is None or element not in ELEMENTS:
            fields.add_extra(element or f"element_{number}", value)
        elif is_span and (indices := spans.as_indices(value)):
            fields.indices[element] = indices
        else:
            fields.values[element] = value
    return fields


def roles_by_position(
    texts: Sequence[str],
    every_label: Sequence[Sequence[Any]],
    fields: Fields,
    own_polarities: dict[str, str],
) -> list[tuple[str | None, bool]]:
    """For each position, its element, its field or None, and whether it holds indices."""
    columns = list(zip(*every_label, strict=True))
    is_span = [all(map(spans.as_indices, column)) for column in columns]
    roles = own_fields.positions(columns, fields)
    rest = (i for i in range(len(columns)) if i not in roles)
    polarity_shares = {i: _polarity_share(columns[i], own_polarities) for i in rest}
    polarity = max(polarity_shares, key=polarity_shares.__getitem__)
    if polarity_shares[polarity] >= 0.45:
        roles[polarity] = "polarity"
    free = [
        i
        for i, column in enumerate(columns)
        if i not in roles and not _VALENCE_AROUSAL.fullmatch(str(column[0]))
    ][:3]
    if not free:
        raise ValueError(f"{every_label[0]!r:.200} has neither an aspect nor a category.")
    shares = [1.0 if is_span[i] else share_in_text(texts, columns[i]) for i in free]

    def misfit(order: Sequence[str]) -> float:
        total = 0.0
        for i, element, share in zip(free, order, shares, strict=True):
            if element == "category" and is_span[i]:
                return float("inf")
            if share is not None:
                total += max(0, _TERM_SHARE - share if element in TERMS else share - _TERM_SHARE)
        return total

    order = min(_ORDERS[len(free)], key=misfit)
    # A term may be missing from its text, but only a polarity shows that this is a label at all.
    if misfit(order) == float("inf") or (misfit(order) and not roles):
        raise ValueError(
            f"the fields of labels such as {every_label[0]!r:.200} are unclear. Expected terms of "
            "the text or their indices, a category, and a polarity (positive, negative or neutral)."
            f" {labels.OWN_POLARITIES}"
        )
    roles |= dict(zip(free, order, strict=True))
    return [(roles.get(i), is_span[i]) for i in range(len(columns))]


def share_in_text(texts: Iterable[str], values: Iterable[Any]) -> float | None:
    """None if every value is null."""
    pairs = ((text, spelling(value)) for text, value in zip(texts, values, strict=True) if text)
    hits = [labels.is_in(text, str(term)) for text, term in pairs if not labels.is_null(term, text)]
    return fmean(hits) if hits else None


def spelling(value: Any) -> Any:
    """A term may come as a list of its words."""
    is_words = isinstance(value, list | tuple) and all(isinstance(word, str) for word in value)
    return " ".join(value) if is_words else value


def _polarity_share(column: Sequence[Any], own: dict[str, str]) -> float:
    """The share of values that look like polarities. A number counts a little less than a word."""
    written = [value for value in column if not labels.is_null(value)]
    signs = (
        1 if labels.is_polarity(cell, own) else 0.9 * labels.is_polarity_code(cell)
        for cell in written
    )
    return sum(signs) / max(len(written), 1)


def _with_one_aspect(label: dict[str, Any]) -> dict[str, Any]:
    """Beside a `target` or a `term`, and with no category, `aspect` means the category."""
    named = [name for name in label if role_of(name) == ("aspect", "value")]
    if len(named) < 2 or "category" in elements_named(label):
        return label
    return {"category" if name.lower() == "aspect" else name: v for name, v in label.items()}


def _whole_number(value: Any) -> int:
    if not re.fullmatch(r"-?\d+(\.0)?", written := str(value).strip()):
        raise ValueError(f"the offset {value!r:.60} is not a whole number.")
    return int(written.removesuffix(".0"))
