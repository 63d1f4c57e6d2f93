"""The options that every command shares, and the engine that they describe."""

import gc
import json
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import absa_engine
from absa_engine.data import is_dataset, read_dataset, read_lines, read_texts
from absa_engine.data.field_specs import parse_spec
from absa_engine.grammar.built_in import TEMPLATES, get_template
from absa_engine.grammar.config import CONFIG_NAME, Config
from absa_engine.grammar.normalisation import STEPS
from absa_engine.grammar.templates import Template
from absa_engine.schema import CONSTRAINTS, TASKS, Example, Labels, Number
from absa_engine.sentences.splitting import are_whole_reviews

if TYPE_CHECKING:
    from absa_engine import Engine, HostedBatch


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def names(text: str) -> list[str]:
    return [] if text == "none" else text.split(",")


def _field(spec: str) -> tuple[str, Labels | Number]:
    try:
        return parse_spec(spec)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


_STRATEGIES = {
    "greedy": "Greedy",
    "sample": "Sample",
    "beam": "Beam",
    "self-consistency": "SelfConsistency",
    "multi-view": "MultiView",
    "hybrid": "Hybrid",
    "consensus": "Consensus",
}
_SHOTS = 10
Options = dict[str, dict[str, Any]]
COUNT: dict[str, Any] = {"type": positive, "metavar": "N"}
DATA_SET = "labelled data: text####[labels] lines, JSON, a table, SemEval XML and others"
ENCODING: Options = {"encoding": {"help": "if not UTF-8 or UTF-16, as in windows-1252"}}
INPUT: Options = {
    "column": {"metavar": "NAME", "help": "of a table: the texts, by name or by number from 1"},
    "sheet": {"metavar": "NAME", "help": "of a workbook"},
    **ENCODING,
}
SPLIT: dict[str, Any] = {
    "action": BooleanOptionalAction,
    "help": "into sentences (default: as the model was trained, but not a data set of sentences)",
}
MODEL: Options = {
    "model": {"help": "a folder or a Hub id (default: the embedded restaurant model)"},
    "template": {"help": f"{', '.join(TEMPLATES)}, or a .json file with a Template's fields"},
    "task": {"help": ", ".join(TASKS)},
    "categories": {"metavar": "FILE", "help": "one category a line"},
    "normalisation": {"type": names, "metavar": "STEPS", "help": f"none, or of {','.join(STEPS)}"},
    "allow_empty": {"action": BooleanOptionalAction, "help": "the model may find no opinion"},
    "skip_non_answers": {"action": BooleanOptionalAction, "help": "such as 'No comment' (default)"},
    "views": {"type": names, "metavar": "ORDERS", "help": "it was trained on, as in AOCS,OACS"},
    "device": {"help": "default: cuda if there is one, or else cpu"},
    "dtype": {"help": "float32, bfloat16, float16; default: float32, or on CUDA the checkpoint's"},
    "quantize": {"help": "int8 or nf4"},
    "graphs": {"action": BooleanOptionalAction, "help": "replay forwards from CUDA graphs"},
    "max_cache_tokens": {"help": "bound the KV cache", **COUNT},
}
# What the labels hold beyond the usual, in a data set and in a built-in template.
OWN_LABELS: Options = {
    "field": {
        "type": _field,
        "action": "append",
        "metavar": "SPEC",
        "help": "as in valence=1.00..9.00 or style=direct,indirect; may be repeated",
    },
    "polarities": {"type": names, "metavar": "LABELS", "help": "your own, as in 1,2,3,4,5"},
}
SYSTEM: Options = {"system": {"metavar": "FILE", "help": "a system prompt"}}
_TEMPLATE: Options = {
    **OWN_LABELS,
    **SYSTEM,
    "order": {"help": "of the elements, as in OACS"},
    "prompt": {"help": "replace the template's, as in 'acos : {text} [A] [O] [S] [C]'"},
    "instruction": {"metavar": "FILE", "help": "llm: replace the instruction"},
    "examples": {"metavar": "FILE", "help": "llm: a data set whose first sentences are shown"},
    "shots": {"help": f"llm: how many examples (default: {_SHOTS})", **COUNT},
}
_DECODING: Options = {
    "strategy": {"choices": _STRATEGIES, "help": "default: greedy"},
    "constraint": {"choices": CONSTRAINTS, "help": "default: spans"},
    "seed": {"type": int, "help": "default: 0"},
    "min_confidence": {"type": float, "metavar": "P", "help": "drop less likely tuples"},
    "language": {"help": "of the texts, for splitting and for mBART, as in fr"},
    "max_new_tokens": {"help": "limit each answer", **COUNT},
    "batch_size": {"help": "texts decoded at once", **COUNT},
}
_STRATEGY: Options = {
    "temperature": {"type": float, "help": "sample, self-consistency, hybrid; an OpenAI batch"},
    "top_k": {"help": "likewise", **COUNT},
    "top_p": {"type": float, "metavar": "P", "help": "likewise"},
    "width": {"help": "beam", **COUNT},
    "length_penalty": {"type": float, "help": "beam"},
    "margin": {"type": float, "metavar": "NATS", "help": "beam: drop those this far behind"},
    "samples": {"help": "self-consistency", **COUNT},
    "votes": {"help": "self-consistency, multi-view: needed to keep a tuple", **COUNT},
    "span": {"help": "hybrid: element, neighbor, structural (default), quadruple"},
    "threshold": {"type": float, "help": "hybrid: the entropy, in nats, above which to roll back"},
    "rollbacks": {"help": "hybrid: samples of each span", **COUNT},
    "entropy": {"help": "hybrid: over the allowed tokens (default), or the vocabulary"},
    "branch": {"type": float, "metavar": "P", "help": "consensus: follow branches this likely"},
    "support": {"type": float, "metavar": "P", "help": "consensus: keep tuples with this much"},
}

BUDGET: Options = {
    "runs": {"help": "over all texts (default: until the intervals are tight)", **COUNT},
    "seconds": {"type": float, "help": "stop then, even if they are not (default: 180)"},
    "within": {"type": float, "metavar": "SHARE", "help": "what counts as tight (default: 0.05)"},
    "call_size": {"help": "texts in a timed call (default: 128, or a larger batch size)", **COUNT},
}


def add_engine_arguments(parser: ArgumentParser) -> None:
    groups = {"model": MODEL, "template": _TEMPLATE, "decoding": _DECODING, "strategy": _STRATEGY}
    for title, options in groups.items():
        add_group(parser, title, options)


def add_group(parser: ArgumentParser, title: str, options: Options) -> None:
    group = parser.add_argument_group(title)
    for name, settings in options.items():
        group.add_argument(_flag(name), **settings)


def labelled_data(
    arguments: Namespace, path: str, template: Template | None = None
) -> list[Example]:
    """Read with the fields and polarities of `template`, or else with those of the flags."""
    own = _own_labels(arguments)
    if template:
        own = {"fields": template.fields, "polarities": list(template.polarity_words)}
    return read_dataset(path, **given_of(arguments, INPUT), **own)


def texts_or_examples(arguments: Namespace) -> list[Any]:
    """The first of the file's texts, with their labels if it has any."""
    reading = given_of(arguments, INPUT)
    if not is_dataset(arguments.file, **reading):
        return read_texts(arguments.file, **reading)[: arguments.first]
    template = checkpoint_config(arguments).template
    return labelled_data(arguments, arguments.file, template)[: arguments.first]


def _own_labels(arguments: Namespace) -> dict[str, Any]:
    return {"fields": dict(arguments.field or ()), "polarities": arguments.polarities}


def splits(arguments: Namespace, labelled_texts: Iterable[str] | None) -> bool:
    """Whether to cut texts into sentences. A data set of sentences is scored as it is."""
    if arguments.split is not None:
        return arguments.split
    if labelled_texts is not None and not are_whole_reviews(labelled_texts, arguments.language):
        return False
    return checkpoint_config(arguments).split


@contextmanager
def _without_collection() -> Iterator[None]:
    """Importing and loading make millions of objects and little garbage. Looking for it is slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def checkpoint_config(arguments: Namespace) -> Config:
    """The Config that the engine would have, without loading any weights."""
    from absa_engine.models.checkpoint import Checkpoint

    keys = {field.name for field in fields(Config)} | {"task"}
    overrides = {key: value for key, value in loading_arguments(arguments).items() if key in keys}
    return Config.load(Checkpoint(arguments.model).file(CONFIG_NAME), **overrides)


def loading_arguments(arguments: Namespace) -> dict[str, Any]:
    """Keyword arguments for Engine.from_pretrained."""
    settings = with_files_read(given_of(arguments, MODEL))
    if given_of(arguments, _TEMPLATE):
        settings["template"] = _adjusted_template(arguments)
    elif arguments.model and not arguments.template:
        settings |= _detected_template(arguments, settings)
    return settings


def _detected_template(arguments: Namespace, settings: dict[str, Any]) -> dict[str, Any]:
    """Commands need the template before the engine, so the model is loaded once for this alone."""
    from absa_engine.models.checkpoint import Checkpoint, silence_loading

    if "detected" not in arguments:
        arguments.detected = {}
        if not Checkpoint(arguments.model).file(CONFIG_NAME):
            silence_loading()
            engine = absa_engine.Engine.from_pretrained(**settings)
            arguments.detected = {"template": engine.config.template}
    return arguments.detected


def with_files_read(settings: dict[str, Any]) -> dict[str, Any]:
    if "categories" in settings:
        lines = read_lines(settings["categories"])
        settings["categories"] = [line.strip() for line in lines if line.strip()]
    if "system" in settings:
        settings["system"] = _read_text(settings["system"])
    if settings.get("template", "").endswith(".json"):
        settings["template"] = _read_template(settings["template"])
    return settings


def decoding_arguments(arguments: Namespace) -> dict[str, Any]:
    """Keyword arguments for Engine.extract."""
    decoding, settings = given_of(arguments, _DECODING), given_of(arguments, _STRATEGY)
    name = decoding.get("strategy", "greedy")
    strategy = getattr(absa_engine, _STRATEGIES[name])
    if foreign := settings.keys() - {field.name for field in fields(strategy)}:
        raise ValueError(f"{_flag(min(foreign))} is not a setting of --strategy {name}.")
    if "views" in strategy.__dataclass_fields__ and arguments.views:
        settings["views"] = arguments.views
    return decoding | {"strategy": strategy(**settings)}


@_without_collection()
def load_engine(arguments: Namespace) -> "Engine":
    settings = loading_arguments(arguments)
    from absa_engine.models.checkpoint import silence_loading

    silence_loading()
    return absa_engine.Engine.from_pretrained(**settings)


def hosted_batch(arguments: Namespace, *, takes: Iterable[str] = ()) -> "HostedBatch":
    """`takes` names the decoding options that the caller passes on."""
    if not arguments.task:
        raise ValueError("A hosted model needs --task, and --categories if the task has them.")
    arguments.template = arguments.template or "llm"
    settings = loading_arguments(arguments)
    if local := settings.keys() - {"template", "task", "categories", "normalisation"}:
        raise ValueError(f"{_flag(min(local))} does not apply to a hosted model.")
    refuse_decoding(arguments, "a hosted model", takes)
    return absa_engine.HostedBatch(**settings)


def refuse_decoding(arguments: Namespace, source: str, but: Iterable[str] = ()) -> None:
    if refused := given_of(arguments, _DECODING | _STRATEGY).keys() - but:
        raise ValueError(f"{_flag(min(refused))} does not apply to {source}.")


def refuse_strategy(arguments: Namespace, reason: str) -> None:
    if refused := given_of(arguments, {"strategy": {}} | _STRATEGY):
        raise ValueError(f"{_flag(min(refused))} does not apply: {reason}.")


def _adjusted_template(arguments: Namespace) -> Template:
    if not arguments.template or not arguments.task:
        flags = ", ".join(map(_flag, given_of(arguments, _TEMPLATE)))
        raise ValueError(f"Options that change a template ({flags}) need --template and --task.")
    if arguments.shots and not arguments.examples:
        raise ValueError("--shots needs --examples.")
    own = _own_labels(arguments)
    examples = read_dataset(arguments.examples, **own) if arguments.examples else []
    return get_template(
        arguments.template,
        arguments.task,
        arguments.order,
        prompt=arguments.prompt,
        instruction=_read_text(arguments.instruction) if arguments.instruction else None,
        examples=examples[: arguments.shots or _SHOTS],
        system=_read_text(arguments.system) if arguments.system else "",
        **own,
    )


def _read_text(path: str) -> str:
    return "\n".join(read_lines(path))


def _read_template(path: str) -> Any:
    try:
        return json.loads(_read_text(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None


def given_of(arguments: Namespace, options: Options) -> dict[str, Any]:
    return {name: value for name in options if (value := getattr(arguments, name)) is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
