"""Find the tuples in texts, and write a line of JSON for each text."""

import json
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from absa_engine.cli import options
from absa_engine.data import read_texts
from absa_engine.schema import Prediction


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help="one text a line, or a labelled data set")
    parser.add_argument("--text", action="append", default=[], help="a text; may be repeated")
    parser.add_argument("--output", type=Path, metavar="OUT.jsonl", help="default: the terminal")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output file")
    parser.add_argument(
        "--openai-batch", metavar="MODEL", help="write the prompts as a batch for this hosted model"
    )
    options.add_engine_arguments(parser)


def run(arguments: Namespace) -> None:
    if bool(arguments.file) == bool(arguments.text):
        raise ValueError("Give either a file or --text.")
    if arguments.output:
        _check_output(arguments.output, arguments.overwrite)
    texts = arguments.text or read_texts(arguments.file)
    if arguments.openai_batch:
        records = options.hosted_batch(arguments).requests(texts, arguments.openai_batch)
    else:
        decoding = options.decoding_arguments(arguments)
        found = options.load_engine(arguments).extract(texts, progress=len(texts) > 1, **decoding)
        records = list(map(_as_record, found))
    lines = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records).encode()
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


def _as_record(prediction: Prediction) -> dict[str, Any]:
    record = {
        "text": prediction.text,
        "tuples": list(map(asdict, prediction.tuples)),
        "truncated": prediction.truncated,
    }
    return record | {"reasoning": prediction.reasoning} if prediction.reasoning else record
