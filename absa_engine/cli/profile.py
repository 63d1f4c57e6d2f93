"""Measure what rollbacks cost and gain, against greedy decoding of the same texts."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import absa_engine
from absa_engine.cli import options
from absa_engine.data.destination import atomic_write, check_output

_FORMS = {"json": "the figures", "perfetto": "a trace for Perfetto", "html": "a report"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="sentences, with or without labels")
    options.add_group(parser, "input", options.INPUT)
    parser.add_argument("--first", help="the first N texts (default: all)", **options.COUNT)
    options.add_group(parser, "method", options.BUDGET)
    parser.add_argument(
        "--sweep", action="store_true", help="vary the strategy's two main settings"
    )
    for form, content in _FORMS.items():
        parser.add_argument(f"--{form}", type=Path, metavar="FILE", help=f"write {content}")
    parser.add_argument("--overwrite", action="store_true", help="replace existing files")
    options.add_engine_arguments(parser)
    parser.set_defaults(strategy="hybrid")


def run(arguments: Namespace) -> None:
    outputs = {form: path for form in _FORMS if (path := getattr(arguments, form))}
    for path in outputs.values():
        check_output(path, overwrite=arguments.overwrite)
    inputs, decoding = options.texts_or_examples(arguments), options.decoding_arguments(arguments)
    decoding |= options.given_of(arguments, options.BUDGET)
    engine = options.load_engine(arguments)
    report = absa_engine.profile(
        engine, inputs, sweep=arguments.sweep, data=arguments.file, progress=True, **decoding
    )
    print(report.as_text())
    for form, path in outputs.items():
        with atomic_write(path, overwrite=arguments.overwrite) as file:
            file.write(getattr(report, f"as_{form}")().encode())
