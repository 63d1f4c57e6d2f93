"""The public face: texts in, tuples out."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from tqdm.auto import tqdm

from absa_engine.decoding.gold_entropy import GoldEntropy
from absa_engine.decoding.greedy import Greedy
from absa_engine.decoding.loop import Job, Loop
from absa_engine.decoding.multi_view import MultiView
from absa_engine.decoding.options import BATCH_SIZE, MAX_NEW_TOKENS, Options
from absa_engine.decoding.strategy import Result, Strategy
from absa_engine.grammar.config import CONFIG_NAME, Config, checked_confidence
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.templates import Order, Template
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.models import linear
from absa_engine.models.backbone import Backbone
from absa_engine.models.checkpoint import Checkpoint
from absa_engine.models.families import (
    build_backbone,
    conventions_of,
    vocabulary_size,
    without_dropout,
)
from absa_engine.schema import Example, Prediction
from absa_engine.texts import check_prompt, checked_texts

_RANKING_BATCH_SIZE = 16  # each of its tokens needs a whole row of logits


class Engine:
    """Extracts sentiment tuples with a Hugging Face causal or encoder-decoder model.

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
        views: Sequence[Order] = (),
        min_confidence: float = 0.0,
        entropy_threshold: float | None = None,
        max_cache_tokens: int | None = None,
    ) -> None:
        self.config = Config.resolve(
            template,
            task,
            categories,
            normalisation,
            allow_empty,
            views,
            min_confidence,
            entropy_threshold,
        )
        self.tokenizer = tokenizer
        self.max_cache_tokens = max_cache_tokens
        self._conventions = conventions_of(model)
        vocabulary = Vocabulary(tokenizer, self._conventions.end_tokens)
        if (tokens := len(vocabulary.token_bytes)) > vocabulary_size(model):
            raise ValueError(
                f"The tokenizer has {tokens} tokens, but the model only {vocabulary_size(model)}. "
                "Use the tokenizer that the model was trained with."
            )
        self._grammar = Grammar(self.config, vocabulary)
        self._weights: torch.nn.Module | Backbone = model
        self._turn = threading.Lock()

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path | None = None,
        *,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype = "float32",
        quantize: str | None = None,
        max_cache_tokens: int | None = None,
        **settings: Any,
    ) -> "Engine":
        """Load a folder or a Hub id, or without one the embedded default model.

        `settings` are the constructor's. The checkpoint's absa_engine.json fills in the rest.
        """
        checkpoint = Checkpoint(model)
        config = Config.load(checkpoint.file(CONFIG_NAME), **settings)
        weights = checkpoint.load_model(device, dtype, quantize)
        tokenizer = checkpoint.load_tokenizer()
        engine = cls(weights, tokenizer, max_cache_tokens=max_cache_tokens, **vars(config))
        engine._weights = build_backbone(weights, linear.frozen)
        return engine

    def extract(
        self,
        texts: str | Iterable[str],
        *,
        strategy: Strategy[Prediction] | MultiView | None = None,
        constraint: str = "spans",
        seed: int = 0,
        min_confidence: float | None = None,
        language: str | None = None,
        max_new_tokens: int = MAX_NEW_TOKENS,
        batch_size: int = BATCH_SIZE,
        progress: bool = False,
    ) -> list[Prediction]:
        """One prediction for each text, in order.

        The default strategy is `Greedy()`, and the default `min_confidence` is the checkpoint's.
        """
        texts = checked_texts(texts)
        strategy = Greedy() if strategy is None else strategy
        if isinstance(strategy, type) or not isinstance(strategy, Strategy | MultiView):
            raise ValueError(f"strategy must be a value such as Greedy(), not {strategy!r}.")
        options = Options(constraint, seed, batch_size, max_new_tokens, self.max_cache_tokens)
        least = self.config.min_confidence if min_confidence is None else min_confidence
        checked_confidence(least)
        with self._backbone() as model:
            distinct = [text for text in dict.fromkeys(texts) if not self._grammar.is_blank(text)]
            if isinstance(strategy, MultiView):
                grammars = map(self._grammar.reordered, strategy.orders(self.config))
                jobs = [job for g in grammars for job in self._jobs(distinct, g, options, language)]
                views, count = self._run(model, Greedy(), options, jobs, progress), len(distinct)
                answers = [strategy.combine(views[row::count]) for row in range(count)]
            else:
                jobs = self._jobs(distinct, self._grammar, options, language)
                answers = self._run(model, strategy, options, jobs, progress)
        found = dict(zip(distinct, answers, strict=True))
        blank = Prediction("", [], self.config.template.elements)
        return [replace(found.get(text, blank), text=text).confident(least) for text in texts]

    def rank_orders(
        self, examples: Iterable[Example], *, language: str | None = None, progress: bool = False
    ) -> list[tuple[tuple[str, ...], float]]:
        """Every order of the elements with its entropy, lowest first, as DLO and MvP rank them.

        The entropy is the model's mean per token, as it reads the gold answers in that order.
        """
        writable = self.config.template.can_write
        gold = {e.text: e.tuples for e in examples if e.tuples and all(map(writable, e.tuples))}
        if not (texts := checked_texts(gold)):
            raise ValueError("Ranking orders needs examples that have this task's tuples.")
        options = Options("none", 0, _RANKING_BATCH_SIZE, MAX_NEW_TOKENS, self.max_cache_tokens)
        vocabulary, entropies = self._grammar.vocabulary, {}
        with self._backbone() as model:
            for order in tqdm(list(permutations(self.config.template.order)), disable=not progress):
                grammar = self._grammar.reordered(order)
                targets = vocabulary.encode([grammar.template.target_for(gold[t]) for t in texts])
                ended = ([*target, min(vocabulary.end_tokens)] for target in targets)
                reading = GoldEntropy(dict(zip(texts, ended, strict=True)))
                jobs = self._jobs(texts, grammar, options, language)
                entropies[order] = fmean(self._run(model, reading, options, jobs, False))
        return sorted(entropies.items(), key=lambda entry: entry[1])

    @contextmanager
    def _backbone(self) -> Iterator[Backbone]:
        """Calls take turns. Each has its own cache, so one that fails leaves nothing behind."""
        weights = self._weights
        with self._turn, torch.no_grad(), ExitStack() as stack:
            if isinstance(weights, torch.nn.Module):
                stack.enter_context(without_dropout(weights))
                weights = build_backbone(weights, linear.live)
            with torch.autocast(weights.device.type, enabled=False):
                yield weights

    def _jobs(
        self, texts: Sequence[str], grammar: Grammar, options: Options, language: str | None
    ) -> list[Job]:
        prompts = grammar.prompter.prompts(texts, self._conventions, language)
        constrained = options.constraint != "none"
        start = grammar.prompter.answer_start(self._conventions, language, constrained=constrained)
        return [
            Job(text, grammar, *((prompt, start) if start else ((), prompt)))
            for text, prompt in zip(texts, prompts, strict=True)
        ]

    @staticmethod
    def _run(
        model: Backbone,
        strategy: Strategy[Result],
        options: Options,
        jobs: Sequence[Job],
        bar: bool,
    ) -> list[Result]:
        for job in jobs:
            check_prompt(job.text, job.source or job.prefix, model.max_positions)
        finished = Loop(model, strategy, options, jobs).run()
        results = dict(tqdm(finished, total=len(jobs), unit="text", disable=not bar))
        return [results[index] for index in range(len(jobs))]
