"""Time the engine beside model.generate, or compare strategies, constraints and precisions."""

import io
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import absa_engine
from absa_engine.cli import options
from absa_engine.data.destination import atomic_write, check_output

if TYPE_CHECKING:
    from absa_engine.benchmarking.peer_processes import Peer
    from absa_engine.benchmarking.peers import Setup
    from absa_engine.benchmarking.report import Report

_FORMS = {".txt": "text", ".json": "json", ".md": "markdown", ".tex": "latex"}
_PICTURES = (".png", ".svg", ".pdf")
_GENERATE_BATCH_SIZES = (8, 16, 32)
_METHOD: options.Options = {
    **options.BUDGET,
    "seeds": {"help": "of a strategy that samples, one a run (default: 5)", **options.COUNT},
    "split": options.SPLIT,
    "memory": {"action": BooleanOptionalAction, "help": "measure its peak (default)"},
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="texts, with or without labels")
    options.add_group(parser, "input", options.INPUT)
    parser.add_argument(
        "--first", default=100, help="the first N texts (default: 100)", **options.COUNT
    )
    contenders = parser.add_mutually_exclusive_group()
    contenders.add_argument(
        "--compare",
        nargs="+",
        action="extend",
        metavar="SPEC",
        help="as in: greedy hybrid:threshold=0.3 beam:width=8,constraint=none greedy:quantize=int8",
    )
    contenders.add_argument("--strategies", action="store_true", help="compare them all")
    parser.add_argument("--no-generate", action="store_true", help="leave model.generate out")
    parser.add_argument("--one-at-a-time", action="store_true", help="--call-size 1")
    options.add_group(parser, "method", _METHOD)
    output = parser.add_argument_group("output")
    forms = output.add_mutually_exclusive_group()
    for form in ("json", "markdown", "latex"):
        forms.add_argument(f"--{form}", dest="form", action="store_const", const=form)
    output.add_argument(
        "--output", type=Path, action="append", metavar="FILE", help=f"{', '.join(_FORMS)}"
    )
    output.add_argument(
        "--plot", type=Path, metavar="FILE", help=f"F1 against time: {', '.join(_PICTURES)}"
    )
    output.add_argument("--overwrite", action="store_true", help="replace existing files")
    options.add_engine_arguments(parser)


def run(arguments: Namespace, peers: Sequence["Peer"] = ()) -> None:
    files = _checked_files(arguments)
    method = options.given_of(arguments, _METHOD)
    if arguments.one_at_a_time and method.setdefault("call_size", 1) != 1:
        raise ValueError("Give either --one-at-a-time or --call-size.")
    inputs, shared = options.texts_or_examples(arguments), setup(arguments)
    from absa_engine.models.checkpoint import silence_loading

    silence_loading()
    settings = method | dict(shared.decoding) | _contenders(arguments, shared, peers)
    del settings["strategy"]
    report = absa_engine.benchmark(
        shared.loading, inputs, data=arguments.file, progress=True, **settings
    )
    print(getattr(report, f"as_{arguments.form or 'text'}")())
    for path in files:
        with atomic_write(path, overwrite=arguments.overwrite) as file:
            file.write(_content(report, path.suffix.lower()))


def setup(arguments: Namespace) -> "Setup":
    from absa_engine.benchmarking.peers import Setup

    if arguments.compare:
        options.refuse_strategy(arguments, "write it in --compare, as in hybrid:threshold=0.3")
    if arguments.strategies:
        options.refuse_strategy(arguments, "--strategies has its own. Use --compare")
    return Setup(options.loading_arguments(arguments), options.decoding_arguments(arguments))


def _contenders(arguments: Namespace, shared: "Setup", peers: Sequence["Peer"]) -> dict[str, Any]:
    """Arguments of `benchmark`."""
    from absa_engine.benchmarking import strategy_table
    from absa_engine.benchmarking.comparison import SEEDS
    from absa_engine.benchmarking.peer_processes import Peer
    from absa_engine.benchmarking.peers import load_generate
    from absa_engine.benchmarking.variants import Variant

    if arguments.compare:
        chosen: dict[str, Any] = {"compare": arguments.compare}
    elif arguments.strategies:
        chosen = {"compare": strategy_table.variants_for(options.checkpoint_config(arguments))}
        if arguments.runs is None and arguments.seconds is None:
            chosen["runs"] = arguments.seeds or SEEDS
    else:  # as `predict` runs it, so with the checkpoint's threshold
        chosen = {"compare": [Variant("absa-engine", {"min_confidence": None, **shared.decoding})]}
        if not arguments.no_generate:
            generate = partial(load_generate, shared)
            peers = [*peers, Peer("model.generate", generate, _GENERATE_BATCH_SIZES)]
    if arguments.batch_size:
        peers = [replace(peer, batch_sizes=(arguments.batch_size,)) for peer in peers]
    return chosen | {"peers": peers}


def _checked_files(arguments: Namespace) -> list[Path]:
    wanted = [(path, [*_FORMS, *_PICTURES]) for path in arguments.output or ()]
    wanted += [(arguments.plot, list(_PICTURES))] if arguments.plot else []
    for path, suffixes in wanted:
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"The name of {path} must end with one of {', '.join(suffixes)}.")
        if path.resolve() == Path(arguments.file).resolve():
            raise ValueError(f"{path} is the input. Name another file.")
        check_output(path, overwrite=arguments.overwrite)
    return list(dict.fromkeys(path for path, _ in wanted))


def _content(report: "Report", suffix: str) -> bytes:
    if suffix in _FORMS:
        return f"{getattr(report, f'as_{_FORMS[suffix]}')()}\n".encode()
    report.plot().savefig(picture := io.BytesIO(), format=suffix[1:])
    return picture.getvalue()
