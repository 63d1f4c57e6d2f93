"""A checkpoint's template, compiled once for its tokenizer."""

from dataclasses import replace
from functools import cached_property, lru_cache, partial

from absa_engine._native import Spellings
from absa_engine.grammar.config import Config
from absa_engine.grammar.parser import Parser
from absa_engine.grammar.prompts import Prompter
from absa_engine.grammar.skeleton import compile_skeleton
from absa_engine.grammar.spellings import characters, spellings
from absa_engine.grammar.templates import Order
from absa_engine.grammar.token_sets import TokenSets
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.grammar.words import Words, as_text
from absa_engine.schema import TERMS
from absa_engine.terms import TermFinder


class Grammar:
    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        self.template = template = config.template
        self.config, self.vocabulary = config, vocabulary
        self.words = {
            element: Words(template, element, config.categories, vocabulary)
            for element in template.order
        }
        written = {element: words.written for element, words in self.words.items()}
        views = [template]
        if template.leaves_order_open:
            views = list(map(template.reordered, config.views or template.usual_orders()))
        self.skeleton = compile_skeleton(views, written, vocabulary, config.allow_empty)
        self.parser = Parser(template, written)
        self._openings = vocabulary.spell([template.opening], at_start=True)
        endings = [template.followers[-1], template.closing]
        self._after_last_term = vocabulary.spell(endings if template.slots[-1] in TERMS else [])
        self._terms_follow_spaces = {*TERMS} & {*template.order} <= template.after_a_space
        self.prompter = Prompter(config, vocabulary)
        self.reasoning_end = vocabulary.spell([template.reasoning_end])[0].strip()
        self._views: dict[Order, Grammar] = {template.order: self}
        ways = lru_cache(maxsize=1 << 16)(
            partial(spellings, vocabulary=vocabulary, normalisation=config.normalisation)
        )
        self._ways_to_write = ways
        self._spell = lru_cache(maxsize=1 << 16)(lambda character: Spellings(ways(character)))

    @cached_property
    def token_sets(self) -> TokenSets:
        return TokenSets(self.config, self.vocabulary)

    def reordered(self, order: Order) -> "Grammar":
        key = order if isinstance(order, str) else tuple(order)
        if key not in self._views:
            template = self.template.reordered(order)
            if template.order not in self._views:
                config = replace(self.config, template=template, views=(template.order,))
                self._views[template.order] = Grammar(config, self.vocabulary)
            self._views[key] = self._views[template.order]
        return self._views[key]

    def as_ordered_in(self, answer: bytes) -> "Grammar":
        """For the order of an answer's markers. Those that it has not written yet come last."""
        template = self.template
        if not template.has_marked_orders:
            return self
        marked = template.marked_in(as_text(answer))
        return self.reordered(list(dict.fromkeys([*marked, *template.element_order])))

    def term_finder(self, text: str) -> TermFinder:
        return TermFinder(characters(text), self._spell)

    def unspaced_words(self, text: str) -> list[int]:
        """The text's words as a term begins with them, if the template puts no space before it."""
        if self._terms_follow_spaces:
            return []
        # A tokenizer starts a new token after a bracket, and adds no space there.
        return self.vocabulary.encode(["".join(f"\n[{word}" for word in text.split())])[0]

    def is_blank(self, text: str) -> bool:
        """Whether the tokenizer sees nothing in the text but white space."""
        return all(b"" in self._ways_to_write(character) for character in text)

    def stops_or_goes_on(self, token: int, position: int) -> bool:
        """Whether a token ends the answer, or begins a tuple where the answer could end."""
        [piece] = self.vocabulary.pieces([token])
        literals = self._after_last_term if position else self._openings
        return token in self.vocabulary.end_tokens or (
            bool(piece.strip()) and any(literal.startswith(piece) for literal in literals)
        )
