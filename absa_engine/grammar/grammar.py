"""A checkpoint's template, compiled once for its tokenizer."""

from collections.abc import Sequence
from functools import lru_cache, partial

from absa_engine.grammar.config import Config
from absa_engine.grammar.normalisation import normalise
from absa_engine.grammar.parser import Parser
from absa_engine.grammar.skeleton import compile_skeleton
from absa_engine.grammar.source import Source, spellings
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.grammar.words import Words


class Grammar:
    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        self.template = template = config.template
        self.vocabulary = vocabulary
        self.words = {
            element: Words(template, element, config.categories, vocabulary)
            for element in template.order
        }
        written = {element: words.written for element, words in self.words.items()}
        self.skeleton = compile_skeleton(template, written, vocabulary, config.allow_empty)
        self.parser = Parser(template, written)
        self._endings = vocabulary.spell([template.followers[-1], template.closing])
        self._normalisation = config.normalisation
        self._spell = lru_cache(maxsize=1 << 16)(
            partial(spellings, vocabulary=vocabulary, normalisation=config.normalisation)
        )

    def prompts(self, texts: Sequence[str], *, causal: bool) -> list[list[int]]:
        """The tokens that the model is shown for each text."""
        vocabulary = self.vocabulary
        shown = (vocabulary.as_plain_text(normalise(text, self._normalisation)) for text in texts)
        prompts = vocabulary.encode(list(map(self.template.prompt_for, shown)), special_tokens=True)
        # A causal model goes on from its prompt, even if its tokenizer adds an end token.
        end = vocabulary.tokenizer.eos_token_id if causal else None
        return [prompt[:-1] if prompt[-1:] == [end] else prompt for prompt in prompts]

    def source(self, text: str) -> Source:
        return Source(text, self._spell)

    def leaves_tuple(self, token: int) -> bool:
        """Whether a token after a tuple's last value would stop, or lead to another tuple."""
        [piece] = self.vocabulary.pieces([token])
        return token in self.vocabulary.end_tokens or (
            bool(piece.strip()) and any(ending.startswith(piece) for ending in self._endings)
        )
