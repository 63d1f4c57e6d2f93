"""The limits on what may be decoded. Input past them is refused before any work is done."""

from collections.abc import Iterable, Sequence

MAX_TEXT_CHARACTERS = 20_000
MAX_PROMPT_TOKENS = 4096


def checked_texts(texts: str | Iterable[str]) -> list[str]:
    texts = [texts] if isinstance(texts, str) else list(texts)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"Text {row} is a {type(text).__name__}. Give strings only.")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise ValueError(
                f"Text {row} has {len(text)} characters. "
                f"The limit is {MAX_TEXT_CHARACTERS}. Split it into sentences."
            )
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError(f"Text {row} is not valid Unicode. Check how it was read.") from None
    return texts


def check_prompt(text: str, prompt: Sequence[int], max_positions: int | None) -> None:
    limit = (
        MAX_PROMPT_TOKENS if max_positions is None else min(MAX_PROMPT_TOKENS, max_positions - 1)
    )
    if len(prompt) > limit:
        raise ValueError(
            f"The text that begins {text[:40]!r} makes a prompt of {len(prompt)} tokens. "
            f"The limit is {limit}. Split it into sentences."
        )
