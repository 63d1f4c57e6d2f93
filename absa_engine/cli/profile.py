"""Measure what rollbacks cost and gain, against greedy decoding of the same texts."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import absa_engine
from absa_engine.cli import options
from absa_engine.data import is_dataset, read_texts
from absa_engine.data.destination import atomic_write, check_output

_FORMS = {"json": "the figures", "perfetto": "a trace for Perfetto", "html": "a report"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="sentences, with or without labels")
    options.add_group(parser, "input", options.INPUT)
    parser.add_argument("--first", help="the first N texts (default: all)", **options.COUNT)
    parser.add_argument("--runs", default=3, help="timed runs (default: 3)", **options.COUNT)
    parser.add_argument("--sweep", action="store_true", help="vary --threshold and --rollbacks")
    for form, content in _FORMS.items():
        parser.add_argument(f"--{form}", type=Path, metavar="FILE", help=f"write {content}")
    parser.add_argument("--overwrite", action="store_true", help="replace existing files")
    options.add_engine_arguments(parser)
    parser.set_defaults(strategy="hybrid")


def run(arguments: Namespace) -> None:
    outputs = {form: path for form in _FORMS if (path := getattr(arguments, form))}
    for path in outputs.values():
        check_output(path, overwrite=arguments.overwrite)
    reading = options.given_of(arguments, options.INPUT)
    inputs: list[Any]
    if is_dataset(arguments.file, **reading):
        template = options.checkpoint_config(arguments).template
        inputs = options.labelled_data(arguments, arguments.file, template)
    else:
        inputs = read_texts(arguments.file, **reading)
    first, decoding = inputs[: arguments.first], options.decoding_arguments(arguments)
    engine = options.load_engine(arguments)
    report = absa_engine.profile(
        engine, first, sweep=arguments.sweep, runs=arguments.runs, progress=True, **decoding
    )
    print(report.as_text())
    for form, path in outputs.items():
        with atomic_write(path, overwrite=arguments.overwrite) as file:
            file.write(getattr(report, f"as_{form}")().encode())
