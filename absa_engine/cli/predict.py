"""Find the tuples in texts, and write a line of JSON for each text."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from absa_engine.cli import options
from absa_engine.data import read_texts
from absa_engine.schema import Prediction


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help="one text a line, or a labelled data set")
    parser.add_argument("--text", action="append", default=[], help="a text; may be repeated")
    parser.add_argument("--output", type=Path, metavar="OUT.jsonl", help="default: the terminal")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output file")
    options.add_engine_arguments(parser)


def run(arguments: Namespace) -> None:
    if bool(arguments.file) == bool(arguments.text):
        raise ValueError("Give either a file or --text.")
    if arguments.output:
        _check_output(arguments.output, arguments.overwrite)
    predictions = options.extract(arguments, arguments.text or read_texts(arguments.file))
    lines = b"".join(map(_as_line, predictions))
    if arguments.output:
        arguments.output.write_bytes(lines)
    else:
        sys.stdout.buffer.write(lines)


def _check_output(path: Path, overwrite: bool) -> None:
    """Before the work is done, so that none is lost."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"Cannot write to {path}. Name a file in a folder that exists.")
    if path.is_file() and path.stat().st_size and not overwrite:
        raise ValueError(f"{path} exists. Name another file, or add --overwrite.")


def _as_line(prediction: Prediction) -> bytes:
    record = {
        "text": prediction.text,
        "tuples": list(map(asdict, prediction.tuples)),
        "truncated": prediction.truncated,
    }
    return json.dumps(record, ensure_ascii=False).encode() + b"\n"
