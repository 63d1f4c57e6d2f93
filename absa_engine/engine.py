"""The public face: texts in, tuples out."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from absa_engine.decoding.greedy import Greedy
from absa_engine.decoding.loop import Loop
from absa_engine.decoding.options import BATCH_SIZE, MAX_NEW_TOKENS, Options
from absa_engine.decoding.strategy import Request, Strategy
from absa_engine.grammar.config import CONFIG_NAME, Config
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.templates import Template
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.models import linear
from absa_engine.models.checkpoint import Checkpoint
from absa_engine.models.families import build_transformer, end_tokens, without_dropout
from absa_engine.models.transformer import Transformer
from absa_engine.schema import Prediction

MAX_TEXT_CHARACTERS = 20_000
MAX_PROMPT_TOKENS = 4096


class Engine:
    """Extracts sentiment tuples with a T5 or LLaMA family model.

    Built from a model, it reads that model's current weights on every call and copies none.
    `from_pretrained` owns its weights, so it merges, fuses and packs them, which is faster.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        template: str | Template,
        task: str | None = None,
        categories: Sequence[str] | None = None,
        normalisation: Sequence[str] = (),
        allow_empty: bool = False,
        max_cache_tokens: int | None = None,
    ) -> None:
        self.config = Config.resolve(template, task, categories, normalisation, allow_empty)
        self.tokenizer = tokenizer
        self.max_cache_tokens = max_cache_tokens
        outputs = build_transformer(model, linear.live).vocabulary_size
        self._grammar = Grammar(self.config, Vocabulary(tokenizer, end_tokens(model)))
        if (tokens := len(self._grammar.vocabulary.token_bytes)) > outputs:
            raise ValueError(
                f"The tokenizer has {tokens} tokens, but the model only {outputs}. "
                "Use the tokenizer that the model was trained with."
            )
        self._weights: torch.nn.Module | Transformer = model
        self._turn = threading.Lock()

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path | None = None,
        *,
        template: str | Template | None = None,
        task: str | None = None,
        categories: Sequence[str] | None = None,
        normalisation: Sequence[str] | None = None,
        allow_empty: bool | None = None,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype = "float32",
        max_cache_tokens: int | None = None,
    ) -> "Engine":
        """Load a folder or a Hub id, or without one the embedded default model.

        Settings that are not given come from the checkpoint's absa_engine.json.
        """
        checkpoint = Checkpoint(model)
        config = Config.load(
            checkpoint.file(CONFIG_NAME),
            template=template,
            task=task,
            categories=categories,
            normalisation=normalisation,
            allow_empty=allow_empty,
        )
        weights = checkpoint.load_model(device, dtype)
        tokenizer = checkpoint.load_tokenizer()
        engine = cls(weights, tokenizer, max_cache_tokens=max_cache_tokens, **vars(config))
        engine._weights = build_transformer(weights, linear.frozen)
        return engine

    def extract(
        self,
        texts: str | Iterable[str],
        *,
        strategy: Strategy | None = None,
        constraint: str = "spans",
        seed: int = 0,
        min_confidence: float = 0.0,
        max_new_tokens: int = MAX_NEW_TOKENS,
        batch_size: int = BATCH_SIZE,
        progress: bool = False,
    ) -> list[Prediction]:
        """One prediction for each text, in order. The default strategy is `Greedy()`."""
        texts = _checked_texts(texts)
        strategy = Greedy() if strategy is None else strategy
        options = Options(
            strategy, constraint, seed, batch_size, max_new_tokens, self.max_cache_tokens
        )
        if not 0 <= min_confidence <= 1:
            raise ValueError(f"min_confidence must be from 0 to 1, not {min_confidence!r}.")
        found = {}
        with self._model() as model:
            prompts = self._prompts(texts, model)
            requests = Loop(model, self._grammar, options).run(prompts)
            for request in tqdm(requests, total=len(prompts), unit="text", disable=not progress):
                found[request.text] = self._prediction(request, min_confidence)
        blank = Prediction("", [], self.config.template.elements)
        return [
            replace(one := found.get(text, blank), text=text, tuples=list(one.tuples))
            for text in texts
        ]

    @contextmanager
    def _model(self) -> Iterator[Transformer]:
        """Calls take turns. Each has its own cache, so one that fails leaves nothing behind."""
        weights = self._weights
        with self._turn, torch.no_grad():
            if isinstance(weights, Transformer):
                with torch.autocast(weights.device.type, enabled=False):
                    yield weights
                return
            model = build_transformer(weights, linear.live)
            with without_dropout(weights), torch.autocast(model.device.type, enabled=False):
                yield model

    def _prompts(self, texts: Sequence[str], model: Transformer) -> dict[str, list[int]]:
        distinct = [text for text in dict.fromkeys(texts) if not self._grammar.is_blank(text)]
        prompts = self._grammar.prompts(distinct, causal=model.encoder is None)
        limit = min(MAX_PROMPT_TOKENS, (model.max_positions or MAX_PROMPT_TOKENS + 1) - 1)
        for text, prompt in zip(distinct, prompts, strict=True):
            if len(prompt) > limit:
                raise ValueError(
                    f"Text {texts.index(text)} makes a prompt of {len(prompt)} tokens. "
                    f"The limit is {limit}. Split it into sentences."
                )
        return {text: prompt for text, prompt in zip(distinct, prompts, strict=True) if prompt}

    def _prediction(self, request: Request, min_confidence: float) -> Prediction:
        lane = request.lane
        prediction = request.reader.prediction(lane.tokens, lane.log_probs)
        return replace(
            prediction,
            tuples=[one for one in prediction.tuples if one.confidence >= min_confidence],
            truncated=prediction.truncated and lane.stopped,  # and not ended for repeating itself
            rollbacks=request.rollbacks,
        )


def _checked_texts(texts: str | Iterable[str]) -> list[str]:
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
