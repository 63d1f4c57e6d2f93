"""What the data set formats share: their words for polarity and for an implicit term."""

from absa_engine.schema import Span

_POLARITY_WORDS = {
    "positive": ("positive", "pos", "2"),
    "negative": ("negative", "neg", "0"),
    "neutral": ("neutral", "neu", "1"),
    "conflict": ("conflict",),
}
_POLARITY_OF = {word: polarity for polarity, words in _POLARITY_WORDS.items() for word in words}

Term = tuple[str | None, Span | None]


def polarity(word: object) -> str:
    try:
        return _POLARITY_OF[str(word).strip().lower()]
    except KeyError:
        raise ValueError(f"{word!r} is not a polarity (positive, negative or neutral).") from None


def term(written: str, text: str, span: Span | None = None) -> Term:
    """A term as the file spells it. Its span is kept only if the text has it there."""
    bare = written.strip()
    if bare.upper() in ("", "NULL"):
        return None, None
    if not span or span[0] < 0 or text[slice(*span)] != written:
        return bare, None
    start = span[0] + written.index(bare)
    return bare, (start, start + len(bare))
