"""Finds the sentence, and the order of the markers, in a prompt that someone else tokenised."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from absa_engine import _native
from absa_engine.grammar.config import Config
from absa_engine.grammar.prompts import Conventions, Prompter
from absa_engine.grammar.templates import Template
from absa_engine.grammar.vocabulary import Vocabulary

# No tokenizer knows this private-use character, so it is written as <unk> again.
_UNKNOWN_CHARACTER = "\U000f0000".encode()


class Frame(NamedTuple):
    """The bytes of a prompt around its text, without the spaces next to the text."""

    order: tuple[str, ...]
    before: bytes
    after: bytes


class Frames:
    def __init__(self, config: Config, vocabulary: Vocabulary, conventions: Conventions) -> None:
        self._vocabulary = vocabulary
        # mBART's language token says nothing about the template.
        self._languages = set(Prompter(config, vocabulary).languages.values())
        conventions = replace(conventions, needs_language=False)
        self._frames: list[Frame] = []
        shown: dict[str, Template] = {}
        for template in map(config.template.reordered, config.template.usual_orders()):
            shown.setdefault(template.prompt, template)
        for template in shown.values():
            prompter = Prompter(replace(config, template=template), vocabulary)
            one, other = map(self._written, prompter.prompts(["0", "1"], conventions))
            text = next(index for index, byte in enumerate(one) if byte != other[index])
            before, after = one[:text], one[text + 1 :]
            self._frames.append(Frame(template.order, before.strip(), after.lstrip()))

    @property
    def usual(self) -> Frame:
        return self._frames[0]

    def order(self, prompt: Sequence[int]) -> tuple[str, ...]:
        """The order that a prompt's end asks for, or else the template's own."""
        written = self._written(prompt)
        return next((f for f in self._frames if written.endswith(f.after)), self.usual).order

    def text(self, prompt: Sequence[int]) -> str | None:
        """The sentence as the tokenizer left it, or None if the prompt is not the template's."""
        written = self._written(prompt).lstrip()
        for _, before, after in self._frames:
            if written.startswith(before) and written[len(before) :].endswith(after):
                return self._as_text(written[len(before) : len(written) - len(after)])
        return None

    def prompt_length(self, tokens: Sequence[int]) -> int | None:
        """Where the last prompt in a prompt with its answer ends, if the template marks that."""
        pieces = self._pieces(tokens)
        written, ends = b"".join(pieces), list(accumulate(map(len, pieces)))
        endings = tuple(frame.after for frame in self._frames if frame.after)
        for index in reversed(range(len(tokens))):
            if pieces[index] and written.endswith(endings, 0, ends[index]):
                return index + 1
        return None

    def _written(self, tokens: Sequence[int]) -> bytes:
        return b"".join(self._pieces(tokens))

    def _pieces(self, tokens: Sequence[int]) -> list[bytes]:
        pieces = zip(tokens, self._vocabulary.pieces(tokens), strict=True)
        return [b"" if token in self._languages else piece for token, piece in pieces]

    @staticmethod
    def _as_text(written: bytes) -> str:
        return written.replace(_native.UNKNOWN, _UNKNOWN_CHARACTER).decode(errors="replace").strip()
