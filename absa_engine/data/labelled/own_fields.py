"""A label's other fields: those that the caller names, and DimABSA's valence and arousal."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from absa_engine.data.labelled import labels
from absa_engine.schema import Fields, Number, checked_value

_DIMABSA: Fields = dict.fromkeys(("valence", "arousal"), Number(1, 9, decimals=2))


def positions(columns: Sequence[Sequence[Any]], fields: Fields) -> dict[int, str]:
    """Fields end a tuple, in order. A position is a field's only if most of its values fit."""
    named, position = {}, len(columns) - 1
    for name, kind in reversed(list(fields.items())):
        if position > 0 and fmean(kind.read(cell) is not None for cell in columns[position]) > 0.5:
            named[position] = name
            position -= 1
    return named


def present(extras: Sequence[Mapping[str, Any]], named: Fields) -> Fields:
    """The fields that a file's labels have, given each label's `extra`."""
    usual = {
        name: kind
        for name, kind in _DIMABSA.items()
        if extras and all(kind.read(extra.get(name)) is not None for extra in extras)
    }
    given = {
        name: kind
        for name, kind in named.items()
        if not all(labels.is_null(extra.get(name)) for extra in extras)
    }
    # A lone `valence` may be on any scale.
    return (usual if usual == _DIMABSA else {}) | given


def checked(extra: Mapping[str, Any], fields: Fields) -> dict[str, Any]:
    """With each field's value as its kind has it: a number, or the label's own spelling."""
    values = {name: checked_value(name, kind, extra.get(name)) for name, kind in fields.items()}
    return {**extra, **values}
