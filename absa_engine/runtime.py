"""A model with its grammar: what `extract`, `generate` and training all decode with."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

from tqdm.auto import tqdm

from absa_engine.core.request import Options, Prompt, Request
from absa_engine.core.strategy import Result, Strategy
from absa_engine.grammar.config import Config
from absa_engine.grammar.frames import Frames
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.prompts import Conventions
from absa_engine.grammar.templates import Order
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.model_runtime import ModelRuntime
from absa_engine.models.families import conventions_of
from absa_engine.schema import Prediction


def checked_strategy(strategy: Any) -> Strategy[Prediction]:
    if not isinstance(strategy, Strategy):
        raise ValueError(f"strategy must be a value such as Greedy(), not {strategy!r}.")
    return strategy


class Runtime(ModelRuntime):
    """A trainer may change a live model's end tokens, or add tokens, after the engine is built.

    So all that depends on them is looked up on each use, and compiled again if they have changed.
    """

    def __init__(self, model: Any, tokenizer: Any, config: Config, *, graphs: bool) -> None:
        super().__init__(model, tokenizer, graphs=graphs)
        self.config = config
        self._conventions = conventions_of(model)
        self._chosen_end_tokens: tuple[int, ...] = ()
        self._frames: dict[object, Frames] = {}
        _ = self.grammar  # so that a tokenizer which does not fit is refused now

    @property
    def conventions(self) -> Conventions:
        model = self.live_model
        usual = self._conventions if model is None else conventions_of(model)
        return replace(usual, end_tokens=self._chosen_end_tokens or usual.end_tokens)

    @property
    def grammar(self) -> Grammar:
        return self.frames.grammar

    @property
    def frames(self) -> Frames:
        conventions, tokenizer = self.conventions, self.tokenizer
        ends = frozenset(conventions.end_tokens)
        key = ends, len(tokenizer), tokenizer.eos_token_id, str(tokenizer.chat_template)
        if key not in self._frames:
            vocabulary = Vocabulary(tokenizer, ends)
            if (tokens := len(vocabulary.token_bytes)) > self.vocabulary_size:
                raise ValueError(
                    f"The tokenizer has {tokens} tokens, but the model only "
                    f"{self.vocabulary_size}. Use the tokenizer that the model was trained with."
                )
            self._frames[key] = Frames(Grammar(self.config, vocabulary), conventions)
        return self._frames[key]

    def ending_with(self, end_tokens: Sequence[int]) -> "Runtime":
        """The same model, for a call that names its own end tokens."""
        twin = copy(self)
        twin._chosen_end_tokens = tuple(end_tokens)
        return twin

    def prompts(
        self, texts: Sequence[str], order: Order | None, options: Options, language: str | None
    ) -> list[Prompt]:
        grammar, conventions = (
            self.grammar.reordered(order) if order else self.grammar,
            self.conventions,
        )
        with options.trace.phase("tokenise"):
            rows = grammar.prompter.prompts(texts, conventions, language)
        constrained = options.constraint != "none"
        start = grammar.prompter.answer_start(conventions, language, constrained=constrained)
        return [Prompt.of(text, grammar, ids, start) for text, ids in zip(texts, rows, strict=True)]

    def run(
        self,
        strategy: Strategy[Result],
        options: Options,
        prompts_in: Callable[[Order | None], Sequence[Prompt]],
        progress: bool = False,
    ) -> list[Result]:
        """A result for each text, given the texts' prompts in any order of the elements."""
        views = list(map(prompts_in, strategy.orders(self.config)))
        # Equal prompts are decoded once.
        requests = {prompt: Request(prompt, strategy, options) for prompt in chain(*views)}
        with tqdm(total=len(requests), unit="text") if progress else nullcontext() as bar:
            self.loop.run(list(requests.values()), int if bar is None else bar.update)
        by_text = zip(*views, strict=True)
        return [strategy.combine([requests[p].result for p in prompts]) for prompts in by_text]
