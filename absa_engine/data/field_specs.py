"""A field as one word, for files and flags: `valence=1.00..9.00`, `style=direct,indirect`."""

import re
from functools import lru_cache
from urllib.parse import quote, unquote

from absa_engine.schema import Labels, Number

_BOUNDS = re.compile(r"(-?[0-9]+(?:\.[0-9]+)?)\.\.(-?[0-9]+(?:\.[0-9]+)?)")
_NEEDS_ESCAPE = re.compile(r"[%,\s]")


@lru_cache(maxsize=256)
def spec_of(name: str, kind: Labels | Number) -> str:
    if isinstance(kind, Number):
        return f"{name}={kind.word(kind.low)}..{kind.word(kind.high)}"
    labels = (_NEEDS_ESCAPE.sub(lambda sign: quote(sign[0]), label) for label in kind.labels)
    return f"{name}={','.join(labels)}"


def is_spec(word: object) -> bool:
    name, _, values = str(word).partition("=")
    return name.isidentifier() and ("," in values or bool(_BOUNDS.fullmatch(values)))


@lru_cache(maxsize=256)
def parse_spec(spec: str) -> tuple[str, Labels | Number]:
    """A number has as many decimals as its bounds are written with."""
    if not is_spec(spec):
        raise ValueError(
            f"{spec!r:.60} is not a field. Write valence=1.00..9.00 or style=direct,indirect."
        )
    name, _, values = spec.partition("=")
    if bounds := _BOUNDS.fullmatch(values):
        decimals = max(len(end.partition(".")[2]) for end in bounds.groups())
        return name, Number(float(bounds[1]), float(bounds[2]), decimals)
    return name, Labels([unquote(label.strip()) for label in values.split(",")])
