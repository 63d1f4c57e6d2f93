"""A model with its grammar: what `extract`, `generate` and training all decode with."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import torch
from tqdm.auto import tqdm

from absa_engine.decoding import draws
from absa_engine.decoding.graph_runner import GraphRunner
from absa_engine.decoding.greedy import Greedy
from absa_engine.decoding.loop import Job, decode
from absa_engine.decoding.multi_view import MultiView
from absa_engine.decoding.options import Options
from absa_engine.decoding.runner import Runner
from absa_engine.decoding.strategy import Result, Strategy
from absa_engine.grammar.config import Config
from absa_engine.grammar.frames import Frames
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.models import linear
from absa_engine.models.families import build_backbone, conventions_of
from absa_engine.models.generic import GenericModel
from absa_engine.models.wrappers import unwrap, without_dropout
from absa_engine.schema import Prediction
from absa_engine.texts import check_prompt


def checked_strategy(strategy: Any) -> Strategy[Prediction] | MultiView:
    if isinstance(strategy, type) or not isinstance(strategy, Strategy | MultiView):
        raise ValueError(f"strategy must be a value such as Greedy(), not {strategy!r}.")
    return strategy


class Runtime:
    def __init__(self, model: Any, tokenizer: Any, config: Config) -> None:
        inner = unwrap(model)
        self.conventions = conventions_of(inner)
        vocabulary = Vocabulary(tokenizer, self.conventions.end_tokens)
        shape = inner.config.get_text_config(decoder=True)
        if (tokens := len(vocabulary.token_bytes)) > shape.vocab_size:
            raise ValueError(
                f"The tokenizer has {tokens} tokens, but the model only {shape.vocab_size}. "
                "Use the tokenizer that the model was trained with."
            )
        self.grammar = Grammar(config, vocabulary)
        self.vocabulary_size: int = shape.vocab_size
        self.max_positions: int | None = getattr(shape, "max_position_embeddings", None)
        self.weights: torch.nn.Module | Runner = model
        self._generation_config = inner.generation_config
        self._turn = threading.Lock()

    @cached_property
    def frames(self) -> Frames:
        return Frames(self.grammar.config, self.grammar.vocabulary, self.conventions)

    @property
    def generation_config(self) -> Any:
        """A live model's current one: Seq2SeqTrainer replaces it."""
        live = isinstance(self.weights, torch.nn.Module)
        return unwrap(self.weights).generation_config if live else self._generation_config

    def freeze(self, bind: linear.Binder, *, graphs: bool = False) -> None:
        """Decode with copies of the weights from now on, and keep the cache between calls."""
        backbone = build_backbone(self.weights, bind)
        if graphs and isinstance(backbone, GenericModel):
            raise ValueError("graphs=True needs a model of the T5, BART or LLaMA family.")
        self.weights = GraphRunner(backbone) if graphs else Runner(backbone)

    def check_follows(self, model: Any) -> None:
        weights = self.weights
        if not isinstance(weights, torch.nn.Module) or unwrap(weights) is not unwrap(model):
            raise ValueError(
                "The engine does not read this model's weights. "
                "Build it with Engine(model, tokenizer, ...) from the same model."
            )

    def jobs(
        self, texts: Sequence[str], grammar: Grammar, options: Options, language: str | None
    ) -> list[Job]:
        with options.trace.phase("tokenise"):
            prompts = grammar.prompter.prompts(texts, self.conventions, language)
        constrained = options.constraint != "none"
        start = grammar.prompter.answer_start(self.conventions, language, constrained=constrained)
        return [
            Job.of(text, grammar, prompt, start, draws.key_for(options.seed, text))
            for text, prompt in zip(texts, prompts, strict=True)
        ]

    def predict(
        self,
        strategy: Strategy[Prediction] | MultiView,
        options: Options,
        texts: Sequence[str],
        language: str | None,
        progress: bool = False,
    ) -> list[Prediction]:
        if not isinstance(strategy, MultiView):
            jobs = self.jobs(texts, self.grammar, options, language)
            return self.run(strategy, options, jobs, progress)
        grammars = map(self.grammar.reordered, strategy.orders(self.grammar.config))
        jobs = [job for one in grammars for job in self.jobs(texts, one, options, language)]
        views = self.run(Greedy(), options, jobs, progress)
        return [strategy.combine(views[row :: len(texts)]) for row in range(len(texts))]

    def run(
        self,
        strategy: Strategy[Result],
        options: Options,
        jobs: Sequence[Job],
        progress: bool = False,
    ) -> list[Result]:
        """A result for each job. Equal jobs are decoded once."""
        if not strategy.needs.sampler:
            jobs = [job._replace(key=b"") for job in jobs]
        distinct = list(dict.fromkeys(jobs))
        with self._runner() as runner:
            for job in distinct:
                check_prompt(job.text, job.source or job.prefix, runner.model.max_positions)
            finished = decode(runner, strategy, options, distinct)
            results = dict(
                iter(tqdm(finished, total=len(distinct), unit="text")) if progress else finished
            )
        return [results[job] for job in jobs]

    @contextmanager
    def _runner(self) -> Iterator[Runner]:
        """Calls take turns. On live weights each has its own runner, and so frees its memory."""
        weights = self.weights
        with self._turn, torch.no_grad(), ExitStack() as stack:
            if isinstance(weights, torch.nn.Module):
                stack.enter_context(without_dropout(weights))
                weights = Runner(build_backbone(weights, linear.live))
            else:
                stack.enter_context(torch.inference_mode())
            with torch.autocast(weights.model.device.type, enabled=False):
                yield weights
