"""The options that every command shares, and the engine that they describe."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from typing import Any

import absa_engine
from absa_engine.data import read_lines
from absa_engine.grammar.normalisation import STEPS
from absa_engine.grammar.reader import CONSTRAINTS
from absa_engine.grammar.templates import TEMPLATES
from absa_engine.schema import TASKS, Prediction


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _steps(text: str) -> list[str]:
    return [] if text == "none" else text.split(",")


_Options = dict[str, dict[str, Any]]
_MODEL: _Options = {
    "model": {"help": "a folder or a Hub id (default: the embedded restaurant model)"},
    "template": {"help": ", ".join(TEMPLATES)},
    "task": {"help": ", ".join(TASKS)},
    "categories": {"metavar": "FILE", "help": "one category a line"},
    "normalisation": {"type": _steps, "metavar": "STEPS", "help": f"none, or of {','.join(STEPS)}"},
    "allow_empty": {"action": BooleanOptionalAction, "help": "the model may find no opinion"},
    "device": {"help": "default: cuda if there is one, or else cpu"},
    "dtype": {"help": "float32 (default), bfloat16, float16"},
    "max_cache_tokens": {"type": positive, "metavar": "N", "help": "bound the KV cache"},
}
_DECODING: _Options = {
    "constraint": {"choices": CONSTRAINTS, "help": "default: spans"},
    "seed": {"type": int, "help": "default: 0"},
    "min_confidence": {"type": float, "metavar": "P", "help": "drop less likely tuples"},
    "max_new_tokens": {"type": positive, "metavar": "N", "help": "limit each answer"},
    "batch_size": {"type": positive, "metavar": "N", "help": "texts decoded at once"},
}
_HYBRID: _Options = {
    "span": {"help": "element, neighbor, structural (default), quadruple"},
    "threshold": {"type": float, "help": "the entropy, in nats, above which to roll back"},
    "rollbacks": {"type": positive, "metavar": "N", "help": "samples of each span"},
    "top_k": {"type": positive, "metavar": "K"},
    "top_p": {"type": float, "metavar": "P"},
    "temperature": {"type": float},
    "entropy": {"help": "over the allowed tokens (default), or the vocabulary"},
}


def add_engine_arguments(parser: ArgumentParser) -> None:
    for title, options in {"model": _MODEL, "decoding": _DECODING, "hybrid": _HYBRID}.items():
        group = parser.add_argument_group(title)
        if options is _DECODING:
            group.add_argument("--strategy", choices=("greedy", "hybrid"), default="greedy")
        for name, settings in options.items():
            group.add_argument(_flag(name), **settings)


def loading_arguments(arguments: Namespace) -> dict[str, Any]:
    """For Engine.from_pretrained."""
    given = _given(arguments, _MODEL)
    if "categories" in given:
        lines = read_lines(given["categories"])
        given["categories"] = [line.strip() for line in lines if line.strip()]
    return given


def decoding_arguments(arguments: Namespace) -> dict[str, Any]:
    """For Engine.extract."""
    given, hybrid = _given(arguments, _DECODING), _given(arguments, _HYBRID)
    if arguments.strategy == "hybrid":
        given["strategy"] = absa_engine.Hybrid(**hybrid)
    elif hybrid:
        raise ValueError(f"{_flag(next(iter(hybrid)))} needs --strategy hybrid.")
    return given


def extract(arguments: Namespace, texts: Sequence[str]) -> list[Prediction]:
    loading, decoding = loading_arguments(arguments), decoding_arguments(arguments)
    from absa_engine.models.checkpoint import silence_loading

    silence_loading()
    engine = absa_engine.Engine.from_pretrained(**loading)
    return engine.extract(texts, progress=len(texts) > 1, **decoding)


def _given(arguments: Namespace, options: _Options) -> dict[str, Any]:
    return {name: value for name in options if (value := getattr(arguments, name)) is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
