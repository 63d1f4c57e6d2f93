"""Time the engine beside model.generate, in seconds per 100 samples."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

from absa_engine.benchmarking.benchmark import Contender, as_table, compare
from absa_engine.cli import options
from absa_engine.schema import Example

if TYPE_CHECKING:
    from absa_engine.benchmarking.contenders import Setup


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help=options.DATA_SET)
    options.add_group(parser, "input", options.INPUT)
    parser.add_argument(
        "--first", default=100, help="the first N texts (default: 100)", **options.COUNT
    )
    parser.add_argument(
        "--runs", default=3, help="timed runs of each (default: 3)", **options.COUNT
    )
    parser.add_argument("--one-at-a-time", action="store_true", help="a call for each text")
    parser.add_argument("--no-generate", action="store_true", help="leave model.generate out")
    parser.add_argument("--strategies", action="store_true", help="compare the strategies instead")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    options.add_engine_arguments(parser)


def run(arguments: Namespace, peers: Sequence[Contender] = ()) -> None:
    from absa_engine.benchmarking.contenders import load_engine, load_generate
    from absa_engine.core.request import BATCH_SIZE

    template = options.checkpoint_config(arguments).template
    examples = options.labelled_data(arguments, arguments.file, template)[: arguments.first]
    if arguments.strategies:
        _compare_strategies(arguments, examples)
        return
    shared = setup(arguments)
    contenders = [Contender("absa-engine", partial(load_engine, shared), (BATCH_SIZE,)), *peers]
    if not arguments.no_generate:
        contenders.append(Contender("model.generate", partial(load_generate, shared), (8, 16, 32)))
    if arguments.batch_size:
        contenders = [replace(peer, batch_sizes=(arguments.batch_size,)) for peer in contenders]
    results = compare(contenders, examples, arguments.runs, one_at_a_time=arguments.one_at_a_time)
    print(json.dumps(list(map(asdict, results))) if arguments.json else as_table(results))


def _compare_strategies(arguments: Namespace, examples: Sequence[Example]) -> None:
    from absa_engine.benchmarking import strategy_table

    if arguments.strategy or arguments.seed is not None:
        raise ValueError("--strategies chooses --strategy and --seed itself.")
    decoding, engine = options.decoding_arguments(arguments), options.load_engine(arguments)
    rows = strategy_table.compare_strategies(engine, examples, **decoding)
    print(json.dumps(list(map(asdict, rows))) if arguments.json else strategy_table.as_table(rows))


def setup(arguments: Namespace) -> "Setup":
    from absa_engine.benchmarking.contenders import Setup

    decoding = options.decoding_arguments(arguments)
    decoding.pop("batch_size", None)
    return Setup(options.loading_arguments(arguments), decoding)
