"""What the data set formats share: their words for polarity and for an implicit term."""

from typing import NamedTuple

from absa_engine.schema import SentimentTuple

_POLARITY_WORDS = {
    "positive": ("positive", "pos", "2"),
    "negative": ("negative", "neg", "0"),
    "neutral": ("neutral", "neu", "1"),
    "conflict": ("conflict",),
}
_POLARITY_OF = {word: polarity for polarity, words in _POLARITY_WORDS.items() for word in words}


class Labelled(NamedTuple):
    """A sentence as its file has it. The spans are not yet checked."""

    text: str
    tuples: list[SentimentTuple]
    elements: tuple[str, ...] | None  # None where it has no label to show them


def polarity(word: object) -> str:
    try:
        return _POLARITY_OF[str(word).strip().lower()]
    except KeyError:
        raise ValueError(f"{word!r} is not a polarity (positive, negative or neutral).") from None


def term(written: str) -> str | None:
    bare = written.strip()
    return None if bare.upper() in ("", "NULL") else bare
