"""Runs a command, and turns a user's mistake into one line."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from absa_engine.cli import (
    bench,
    calibrate,
    compare,
    cross_lingual,
    evaluate,
    predict,
    profile,
    train,
)
from absa_engine.tables import printable

_COMMANDS = {
    "predict": predict,
    "evaluate": evaluate,
    "compare": compare,
    "train": train,
    "calibrate": calibrate,
    "cross-lingual": cross_lingual,
    "bench": bench,
    "profile": profile,
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="absa-engine", description="Turn reviews into (aspect, category, opinion, polarity)."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            _COMMANDS[arguments.command].run(arguments)
    except BrokenPipeError:  # the reader has had enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError) as error:
        _report("error", error)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _report(kind: str, message: object) -> None:
    print(f"absa-engine: {kind}: {printable(str(message))}", file=sys.stderr)
