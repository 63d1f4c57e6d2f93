"""`attach`: makes an unmodified model or trainer generate with the engine."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch

from absa_engine.engine import Engine
from absa_engine.generate import drop_in
from absa_engine.generate.rows import IGNORED
from absa_engine.models.checkpoint import stored_tokenizer
from absa_engine.models.families import is_of_our_families
from absa_engine.models.wrappers import innermost

_Autocast = Callable[[], AbstractContextManager[object]]
# model.generate's parameters, for a caller who does not name them.
_POSITIONAL = (
    *("inputs", "generation_config", "logits_processor", "stopping_criteria"),
    *("prefix_allowed_tokens_fn", "synced_gpus", "assistant_model", "streamer"),
)


class Attachment:
    """It stands in for a method of `owner`, until `detach` or the end of a `with` block."""

    def __init__(self, owner: Any, name: str) -> None:
        if isinstance(vars(owner).get(name), Attachment):
            raise ValueError(f"{name} is already replaced by attach. Detach that first.")
        self._owner, self._name, self._previous = owner, name, vars(owner).get(name)
        self.original = getattr(owner, name)
        vars(owner)[name] = self

    def detach(self) -> None:
        if (attributes := vars(self._owner)).get(self._name) is self:
            del attributes[self._name]
            if self._previous:
                attributes[self._name] = self._previous

    def __enter__(self) -> "Attachment":
        return self

    def __exit__(self, *_: object) -> None:
        self.detach()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the owner, or a pickled one, has its own method back."""
        own = getattr(type(self._owner), self._name)
        return (partial, (self._previous,) if self._previous else (own, self._owner))


class _Generate(Attachment):
    """A model's `generate`. Given a reason in place of an engine, it says so and does nothing."""

    def __init__(
        self, model: Any, engine: Engine | str, options: dict[str, Any], autocast: _Autocast
    ) -> None:
        super().__init__(innermost(model), "generate")
        self._engine, self._options, self._autocast = engine, options, autocast
        self._said: set[str] = set()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(self._engine, str):
            drop_in.say_once(self._said, self._engine)
            return self.original(*arguments, **keywords)
        if keywords.get("custom_generate"):  # which may be the engine's
            return self.original(*arguments, **keywords)
        named = dict(zip(_POSITIONAL, arguments, strict=False))
        with self._autocast():
            return self._engine.generate(**named, **keywords | self._options)


class _PredictionStep(Attachment):
    """A Seq2SeqTrainer's. Only its evaluations run under the engine's constraint."""

    def __init__(self, trainer: Any, engine: Engine, options: dict[str, Any]) -> None:
        super().__init__(trainer, "prediction_step")
        self._engine, self._options = engine, dict[str, Any](seed=0) | options
        # Read max_length now: once it is copied to the model, 20 looks like the default.
        config = trainer.args.generation_config
        length = config and trainer.load_generation_config(config).max_length
        self._defaults = {"max_length": length} if length else {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Run the trainer's prediction_step with `model.generate` redirected to the engine."""
        model = self._owner.model
        self._engine.runtime.check_follows(model)
        attributes, redirected = vars(model), partial(self._generate)
        previous, own = attributes.get("generate"), model.generate
        vars(redirected)["original"] = getattr(own, "original", own)
        attributes["generate"] = redirected
        try:
            return self.original(*arguments, **keywords)
        finally:
            del attributes["generate"]
            if previous:
                attributes["generate"] = previous

    def _generate(self, **arguments: Any) -> Any:
        # A causal row may contain the gold answer, which generate strips only if given labels.
        if arguments.get("labels") is None:
            arguments["labels"] = torch.full_like(arguments["input_ids"], IGNORED)
        with self._owner.accelerator.autocast():
            return self._engine.generate(**self._defaults | arguments | self._options)


def attach(target: Any, engine: Engine | None = None, **options: Any) -> Attachment:
    """Make a model, or a trainer's model, generate with the engine.

    Without `engine`, `generate` returns what it would have returned, sooner. With one, it writes
    under that engine's constraint, and `options` go to `engine.generate` in every call.
    """
    is_model = isinstance(target, torch.nn.Module)
    model = target if is_model else _generating_model(target)
    autocast = nullcontext if is_model else target.accelerator.autocast
    if engine is None:
        if options:
            raise ValueError(f"attach takes {min(options)} only together with an engine.")
        tokenizer = None if is_model else getattr(target, "processing_class", None)
        return _Generate(model, _engine_or_reason(model, tokenizer), options, autocast)
    engine.model_runtime.check_follows(model)
    if not is_model and engine.has_template and _predicts_with_generate(target):
        return _PredictionStep(target, engine, options)
    return _Generate(model, engine, options, autocast)


def _predicts_with_generate(trainer: Any) -> bool:
    return getattr(trainer.args, "predict_with_generate", False)


def _generating_model(trainer: Any) -> Any:
    if not hasattr(trainer, "args") or not hasattr(trainer, "accelerator"):
        raise ValueError(
            f"attach takes a model or one of transformers' or TRL's trainers, not a "
            f"{type(trainer).__name__}. With Lightning, give it the model that the module holds."
        )
    # TRL's online trainers, such as GRPO's, keep a generation config.
    if not _predicts_with_generate(trainer) and not hasattr(trainer, "generation_config"):
        raise ValueError(
            "This trainer never generates. Set predict_with_generate=True on a Seq2SeqTrainer, "
            "or score any other trainer with ScoreCallback."
        )
    return trainer.model


def _engine_or_reason(model: Any, tokenizer: Any) -> Engine | str:
    inner = innermost(model)
    replaced = vars(inner).get("generate")
    if replaced and getattr(replaced, "func", None) is not type(inner).generate:
        return "its generate has been replaced"
    if not is_of_our_families(inner):
        return f"the engine has no faster forward for {type(inner).__name__}"
    try:
        return Engine(model, stored_tokenizer(inner) if tokenizer is None else tokenizer)
    except ValueError as error:  # which names an adapter that the engine does not support
        return str(error).partition(".")[0]
