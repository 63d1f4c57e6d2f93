"""The public face: texts in, tuples out."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from absa_engine import detection
from absa_engine.backends import backend_class
from absa_engine.backends.devices import resolve_device
from absa_engine.core.request import BATCH_SIZE, MAX_NEW_TOKENS, Options
from absa_engine.core.strategy import Strategy
from absa_engine.core.trace import NO_TRACE, Trace
from absa_engine.generate import custom, drop_in
from absa_engine.generate.call import Call, Extras
from absa_engine.generate.processor import ConstraintProcessor
from absa_engine.generate.settings import Settings
from absa_engine.grammar.config import CONFIG_NAME, Config
from absa_engine.grammar.templates import Order, Template
from absa_engine.input_checks import checked_texts
from absa_engine.model_runtime import ModelRuntime
from absa_engine.models.checkpoint import Checkpoint
from absa_engine.runtime import Runtime, checked_strategy
from absa_engine.schema import Example, Prediction
from absa_engine.sentences import splitting
from absa_engine.sentences.non_answers import is_non_answer
from absa_engine.strategies import thresholds
from absa_engine.strategies.gold_entropy import GoldEntropy
from absa_engine.strategies.greedy import Greedy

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
        template: str | Template | None = None,
        task: str | None = None,
        categories: Sequence[str] | None = None,
        normalisation: Sequence[str] = (),
        allow_empty: bool | None = None,
        views: Sequence[Order] = (),
        min_confidence: float = 0.0,
        entropy_threshold: float | None = None,
        calibrated_for: str | None = None,
        min_empty_confidence: float = 0.0,
        split: bool = True,
        skip_non_answers: bool = True,
        graphs: bool = False,
        max_cache_tokens: int | None = None,
    ) -> None:
        self.tokenizer, self.max_cache_tokens = tokenizer, max_cache_tokens
        self.loading: dict[str, Any] | None = None  # the arguments of `from_pretrained`
        self.model_runtime: ModelRuntime
        settings = (
            task,
            categories,
            normalisation,
            allow_empty,
            views,
            min_confidence,
            entropy_threshold,
            calibrated_for,
            min_empty_confidence,
            split,
            skip_non_answers,
        )
        if template is not None:
            config = Config.resolve(template, *settings)
            self.model_runtime = Runtime(model, tokenizer, config, graphs=graphs)
        elif task or categories or normalisation or views:
            raise ValueError("A task, categories, a normalisation or views need a template.")
        else:
            self.model_runtime = ModelRuntime(model, tokenizer, graphs=graphs)

    @property
    def has_template(self) -> bool:
        return isinstance(self.model_runtime, Runtime)

    @property
    def runtime(self) -> Runtime:
        if not isinstance(self.model_runtime, Runtime):
            raise ValueError(
                "An engine without a template can only generate, with no constraint. "
                "Give it template=, with the task and the categories."
            )
        return self.model_runtime

    @property
    def config(self) -> Config:
        return self.runtime.config

    @classmethod
    def from_pretrained(
        cls,
        model: str | Path | None = None,
        *,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        quantize: str | None = None,
        graphs: bool = False,
        max_cache_tokens: int | None = None,
        **settings: Any,
    ) -> "Engine":
        """Load a folder or a Hub id, or without one the embedded default model.

        `settings` are the constructor's. The checkpoint's absa_engine.json fills in the rest.
        Where neither names a template, the model's own answers show which one it writes.
        """
        checkpoint = Checkpoint(model)
        file, is_named = checkpoint.file(CONFIG_NAME), settings.get("template") is not None
        config = Config.load(file, **settings) if file or is_named else None
        backend_int8 = quantize == "int8" and backend_class(resolve_device(device)).has_int8
        weights = checkpoint.load_model(device, dtype, None if backend_int8 else quantize)
        tokenizer = checkpoint.tokenizer
        if config is None:
            hints = settings.get("task"), settings.get("categories")
            found = detection.detect_template(weights, tokenizer, *hints)
            config = Config.load(None, **settings | {"template": found})
        stored = vars(config)
        engine = cls(weights, tokenizer, graphs=graphs, max_cache_tokens=max_cache_tokens, **stored)
        if is_named:
            engine.check_template()
        engine.runtime.freeze("int8" if backend_int8 else "frozen")
        engine.loading = {"model": model, "device": device, "dtype": dtype, "quantize": quantize}
        engine.loading |= {"graphs": graphs, "max_cache_tokens": max_cache_tokens, **settings}
        return engine

    def extract(
        self,
        texts: str | Iterable[str],
        *,
        strategy: Strategy[Prediction] | None = None,
        constraint: str = "spans",
        seed: int = 0,
        min_confidence: float | None = None,
        split: bool | None = None,
        language: str | None = None,
        max_new_tokens: int = MAX_NEW_TOKENS,
        batch_size: int = BATCH_SIZE,
        progress: bool = False,
        trace: Trace = NO_TRACE,
    ) -> list[Prediction]:
        """One prediction for each text, in order.

        The default strategy is `Greedy()`. `min_confidence` and `split` are the checkpoint's.
        With `split`, each text is decoded sentence by sentence, and offsets refer to the whole.
        """
        split = self.config.split if split is None else split
        texts = checked_texts(texts, split=split)
        strategy = Greedy() if strategy is None else checked_strategy(strategy)
        limits = batch_size, max_new_tokens, self.max_cache_tokens
        options = Options(constraint, seed, *limits, trace)
        strategy, filtered = thresholds.resolve(strategy, self.config, min_confidence)
        parts_by_text = [self._parts(text, split, language) for text in texts]
        distinct = dict.fromkeys(part for parts in parts_by_text for part in parts.values())
        is_blank = self.runtime.grammar.is_blank
        asked = [part for part in distinct if splitting.has_letter(part) and not is_blank(part)]
        prompts_in = partial(self.runtime.prompts, asked, options=options, language=language)
        decoded = self.runtime.run(strategy, options, prompts_in, progress)
        answers = dict(zip(asked, map(filtered, decoded), strict=True))
        template = self.config.template
        blank = Prediction("", [], template.elements, fields=template.fields)
        return [
            splitting.joined(text, {at: answers.get(part, blank) for at, part in parts.items()})
            for text, parts in zip(texts, parts_by_text, strict=True)
        ]

    def _parts(self, text: str, split: bool, language: str | None) -> dict[int, str]:
        """What to decode of a text, by offset."""
        if self.config.skip_non_answers and is_non_answer(text):
            return {0: ""}
        return splitting.sentences(text, language) if split else {0: text}

    def generate(
        self,
        input_ids: Tensor | None = None,
        generation_config: Any = None,
        *,
        inputs: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        texts: Iterable[str] | None = None,
        strategy: Strategy[Prediction] | None = None,
        constraint: str | None = None,
        seed: int | None = None,
        min_confidence: float = 0.0,
        language: str | None = None,
        **options: Any,
    ) -> Any:
        """As `model.generate`, on prompts that follow the template, or whose `texts` are given.

        Given `labels`, a causal model's rows are first cut at the end of their prompts.
        Without a template, it takes any prompts and returns what `model.generate` would.
        """
        if isinstance(input_ids, torch.nn.Module):
            raise ValueError("For model.generate, pass custom_generate=engine.custom_generate.")
        input_ids = inputs if input_ids is None else input_ids
        asks_for_template = texts is not None or strategy or min_confidence or language
        if not self.has_template and constraint in (None, "none") and not asks_for_template:
            tensors = {"input_ids": input_ids, "attention_mask": attention_mask}
            tensors |= {"labels": labels, "decoder_input_ids": decoder_input_ids}
            options |= {name: tensor for name, tensor in tensors.items() if tensor is not None}
            return drop_in.generate(self.model_runtime, generation_config, options, seed=seed)
        constraint = constraint or "spans"
        stored = self.runtime.generation_config
        settings = Settings(stored, generation_config, options, constrained=constraint != "none")
        extras = Extras(texts, strategy, constraint, seed, min_confidence, language)
        call = Call(self.runtime, settings, extras, self.max_cache_tokens)
        return call(input_ids, attention_mask, labels, decoder_input_ids)

    def custom_generate(
        self,
        model: Any,
        input_ids: Tensor,
        logits_processor: Sequence[Any],
        stopping_criteria: Sequence[Any],
        generation_config: Any,
        inputs_tensor: Tensor,
        texts: Iterable[str] | None = None,
        strategy: Strategy[Prediction] | None = None,
        constraint: str | None = None,
        seed: int | None = None,
        min_confidence: float = 0.0,
        language: str | None = None,
        **model_kwargs: Any,
    ) -> Any:
        """For `model.generate(..., custom_generate=engine.custom_generate)`.

        Transformers passes on only the arguments that this signature names.
        """
        self.model_runtime.check_follows(model)
        constraint = constraint or ("spans" if self.has_template else "none")
        extras = Extras(texts, strategy, constraint, seed, min_confidence, language)
        arguments = custom.original_arguments(
            input_ids, inputs_tensor, generation_config, model_kwargs, model.config
        )
        arguments["logits_processor"] = custom.added_by_caller(logits_processor, generation_config)
        arguments["stopping_criteria"] = custom.added_by_caller(
            stopping_criteria, generation_config
        )
        return self.generate(generation_config=generation_config, **arguments, **vars(extras))

    def logits_processor(
        self, texts: Iterable[str], *, constraint: str = "spans", language: str | None = None
    ) -> ConstraintProcessor:
        """The constraint by itself, for `model.generate` on the prompts of these texts."""
        prompts = self.runtime.prompts(checked_texts(texts), None, Options(constraint), language)
        return ConstraintProcessor(prompts, constraint)

    def check_template(self) -> None:
        """Warn if the model plainly does not write the template. This decodes a few sentences."""
        detection.warn_if_foreign(self.runtime)

    def forget_answers(self) -> None:
        """Drafts outside `spans` learn from earlier calls. Call this before timing a text again."""
        self.model_runtime.loop.memory.clear()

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
        runtime, entropies = self.runtime, {}
        prompts_in = partial(runtime.prompts, texts, options=options, language=language)
        for order in tqdm(self.config.template.usual_orders(), disable=not progress):
            grammar = runtime.grammar.reordered(order)
            answers = dict(zip(texts, grammar.prompter.answers(gold.values()), strict=True))
            entropies[order] = fmean(runtime.run(GoldEntropy(order, answers), options, prompts_in))
        return sorted(entropies.items(), key=lambda entry: entry[1])
