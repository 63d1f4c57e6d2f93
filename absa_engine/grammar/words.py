"""The fixed words of an element or a field: its labels or numbers, or a term's implicit word."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from absa_engine import _native
from absa_engine.grammar.templates import Template
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.schema import category_key


def as_text(spelling: bytes) -> str:
    return spelling.replace(_native.UNKNOWN, b"<unk>").decode(errors="replace")


class Words:
    def __init__(
        self, template: Template, element: str, categories: Sequence[str], vocabulary: Vocabulary
    ) -> None:
        values = template.fixed_values(element, categories)
        words = [template.word(element, value) for value in values]
        self.written: dict[bytes, str] = {}
        for spelling, word in zip(vocabulary.spell(words), words, strict=True):
            if not spelling or spelling in self.written:
                raise ValueError(
                    f"The tokenizer cannot tell the {element} {word!r} from "
                    f"{self.written.get(spelling, '')!r}. Use a model that knows its script."
                )
            self.written[spelling] = word
        self._values = dict(zip(map(self._key, self.written), values, strict=True))
        self.value_by_spelling = dict(zip(self.written, values, strict=True))
        prefixes = {a for a, b in pairwise(sorted(self.written)) if b.startswith(a)}
        self.complete = self.written.keys() - prefixes  # no other word continues these

    def __contains__(self, spelling: bytes) -> bool:
        """Whether it is one of the words, in any case."""
        return self._key(spelling) in self._values

    def __getitem__(self, spelling: bytes) -> Any:
        """The caller's name for a word."""
        return self._values[self._key(spelling)]

    @staticmethod
    @lru_cache(maxsize=1 << 12)
    def _key(spelling: bytes) -> str:
        return category_key(as_text(spelling))
