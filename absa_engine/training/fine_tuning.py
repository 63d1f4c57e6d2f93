"""Trains a model with transformers' Trainer, and saves it with its settings."""

import hashlib
import statistics
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_callback import PrinterCallback

from absa_engine import calibration
from absa_engine.backends.devices import trainer_arguments
from absa_engine.engine import Engine
from absa_engine.generate.rows import IGNORED
from absa_engine.grammar.config import Config
from absa_engine.grammar.templates import Order, as_settings
from absa_engine.input_checks import checked_texts
from absa_engine.integrations.callback import ScoreCallback
from absa_engine.schema import Example, field_values
from absa_engine.training import corpus
from absa_engine.training.features import Features, collate, features, length
from absa_engine.training.length_grouping import LengthGroupedTrainer
from absa_engine.training.recipes import OPTIMIZERS, Recipe, get_recipe
from absa_engine.training.run_folder import RunFolder
from absa_engine.training.trainable import load_trainable


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float
    dev_loss: float
    dev_f1: float
    seconds: float  # of training alone


@dataclass(frozen=True)
class Training:
    """What a finished run did."""

    folder: Path
    config: Config
    epochs: list[Epoch]
    best: Epoch

    @property
    def seconds_per_epoch(self) -> float:
        return statistics.fmean(epoch.seconds for epoch in self.epochs)


def train(
    examples: Iterable[Example],
    output: str | Path,
    *,
    dev: Iterable[Example] | None = None,
    recipe: str | Recipe = "default",
    task: str | None = None,
    categories: Sequence[str] | None = None,
    polarities: Sequence[str] | None = None,
    system: str = "",
    normalisation: Sequence[str] = (),
    views: int | Sequence[Order] = 1,
    language: str | None = None,
    seed: int = 0,
    device: str | None = None,
    calibrate: bool = True,
    progress: bool = False,
    **changes: Any,
) -> Training:
    """Train, keep the best epoch, and save it in `output`. The same call resumes a killed run.

    `changes` replace the recipe's settings, as in `model="google/flan-t5-base", method="lora"`.
    """
    recipe, folder = get_recipe(recipe, **changes), RunFolder(output)
    training = list(examples)
    training, dev = corpus.split_off_dev(training) if dev is None else (training, list(dev))
    if not training or not dev:
        raise ValueError("The training data and the dev data must each hold a sentence.")
    checked_texts(example.text for example in (*training, *dev))
    config = corpus.config_for(
        training,
        dev,
        recipe.template,
        task,
        categories,
        normalisation,
        views,
        language,
        polarities,
        system,
    )
    _report_unwritable(training, config)
    data = _digest(training, dev, config)
    settings = (
        as_settings(recipe)
        | as_settings(config)
        | {"data": data, "seed": seed, "language": language}
    )
    folder.check(settings)

    arguments = _arguments(recipe, config, folder, seed, device, progress)
    set_seed(seed)  # before the adapters draw their first weights
    model, tokenizer = load_trainable(recipe, arguments.device)
    engine = Engine(model, tokenizer, **vars(config))
    rows = _features(engine, training, config.views, language)
    # An untrained model may never stop, so cap its answers at twice the longest label.
    longest = max(sum(token != IGNORED for token in row["labels"]) for row in rows)
    decoding: dict[str, Any] = {"language": language, "max_new_tokens": 2 * longest}
    trainer = LengthGroupedTrainer(
        model,
        arguments,
        data_collator=collate,
        train_dataset=rows,
        eval_dataset=sorted(_features(engine, dev, config.views[:1], language), key=length),
        processing_class=tokenizer,
        callbacks=[_EpochClock(), ScoreCallback(engine, dev, **decoding)],
    )
    trainer.remove_callback(PrinterCallback)
    with arguments.main_process_first():
        if trainer.is_world_process_zero():
            folder.begin(settings)
    last = folder.last_checkpoint()
    trainer.train(resume_from_checkpoint=last and str(last))

    if calibrate:
        thresholds = calibration.calibrate(engine, dev, progress=progress, **decoding)
        config = thresholds.applied_to(config)
    epochs = _epochs(trainer.state.log_history)
    best = epochs[trainer.state.best_global_step or trainer.state.global_step]
    trainer.accelerator.wait_for_everyone()
    if trainer.is_world_process_zero():
        model.save_pretrained(folder.path)
        tokenizer.save_pretrained(folder.path)
        report = {
            "recipe": as_settings(recipe),
            "seed": seed,
            **decoding,
            "kept_epoch": best.number,
        }
        folder.finish(config, report | {"epochs": list(map(asdict, epochs.values()))})
    return Training(folder.path, config, list(epochs.values()), best)


class _EpochClock(TrainerCallback):
    """Times each epoch into the log history, which survives a resume."""

    def on_epoch_begin(self, *_: Any, **__: Any) -> None:
        self._start = time.perf_counter()

    def on_epoch_end(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        seconds = time.perf_counter() - self._start
        state.log_history.append({"step": state.global_step, "seconds": seconds})


def _digest(training: list[Example], dev: list[Example], config: Config) -> str:
    """Of the data, which must be the same to resume a run. A tuple's repr lacks its fields."""
    fields = config.template.fields
    values = (field_values(t, fields).values() for e in training + dev for t in e.tuples)
    written = repr((training, dev)) + "".join(map(repr, chain(*values)))
    return hashlib.sha256(written.encode()).hexdigest()


def _arguments(
    recipe: Recipe, config: Config, folder: RunFolder, seed: int, device: str | None, progress: bool
) -> TrainingArguments:
    selects = recipe.select_by != "last"
    by_numbers = recipe.select_by == "f1" and config.template.numbers
    metric = "continuous_f1" if by_numbers else recipe.select_by
    constant_with_warmup = recipe.schedule == "constant" and recipe.warmup
    return TrainingArguments(
        output_dir=str(folder.checkpoints),
        num_train_epochs=recipe.epochs,
        per_device_train_batch_size=recipe.batch_size,
        per_device_eval_batch_size=recipe.batch_size,
        gradient_accumulation_steps=recipe.accumulation,
        optim=OPTIMIZERS[recipe.optimizer],
        learning_rate=recipe.learning_rate,
        lr_scheduler_type="constant_with_warmup" if constant_with_warmup else recipe.schedule,
        warmup_steps=recipe.warmup,
        bf16=recipe.precision == "bfloat16",
        eval_strategy="epoch",
        logging_strategy="epoch",
        logging_nan_inf_filter=False,
        save_strategy="epoch",
        save_total_limit=1,  # and the best
        load_best_model_at_end=selects,
        metric_for_best_model=metric if selects else None,
        label_names=["labels"],
        remove_unused_columns=False,
        seed=seed,
        disable_tqdm=not progress,
        report_to="none",
        **trainer_arguments(device),
    )


def _features(
    engine: Engine, examples: Sequence[Example], orders: Sequence[Order], language: str | None
) -> list[Features]:
    if not (usable := corpus.teachable(examples, engine.config.template)):
        raise ValueError(
            "The template can write none of the labels. Check its task and polarities."
        )
    runtime = engine.runtime
    shared = runtime.conventions, language, runtime.max_positions
    grammars = map(runtime.grammar.reordered, orders)
    return [row for grammar in grammars for row in features(usable, grammar, *shared)]


def _report_unwritable(examples: Sequence[Example], config: Config) -> None:
    lost = [t for example in examples for t in example.tuples if not config.template.can_write(t)]
    if lost:
        label = lost[0]
        warnings.warn(
            f"The template cannot write {len(lost)} of the training tuples, which are left out. "
            f"The first is {(label.aspect, label.category, label.opinion, label.polarity)}. "
            "To learn other polarities, list them all in polarities= or --polarities.",
            stacklevel=3,
        )


def _epochs(history: Sequence[dict[str, Any]]) -> dict[int, Epoch]:
    """Each epoch's figures, keyed by its last global step."""
    steps: dict[int, dict[str, Any]] = {}
    for entry in history:
        steps[entry["step"]] = entry | steps.get(entry["step"], {})
    return {
        step: Epoch(number, *(log[name] for name in ("loss", "eval_loss", "eval_f1", "seconds")))
        for number, (step, log) in enumerate(steps.items(), start=1)
    }
