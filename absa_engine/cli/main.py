"""Runs a command, and reports a user's mistake in one line without a traceback."""

import argparse
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from absa_engine.cli import (
    bench,
    calibrate,
    check,
    compare,
    cross_lingual,
    evaluate,
    predict,
    profile,
    train,
)
from absa_engine.terminal_output import printable

_COMMANDS = {
    "predict": predict,
    "evaluate": evaluate,
    "compare": compare,
    "train": train,
    "calibrate": calibrate,
    "cross-lingual": cross_lingual,
    "check": check,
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
    """The exit status is 1 for a job with bad rows or a failed check, and 2 for an error."""
    arguments = build_parser().parse_args(argv)
    try:
        with _reporting():
            return _COMMANDS[arguments.command].run(arguments) or 0
    except BrokenPipeError:  # the pipe's reader closed early, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError) as error:
        _report("error", error)
        return 2
    except KeyboardInterrupt:
        return 130


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _report("note", record.getMessage())


@contextmanager
def _reporting() -> Iterator[None]:
    """Print warnings and the file readers' log messages to stderr, one line each."""
    log, notes = logging.getLogger("absa_engine.data"), _Notes()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            yield
    finally:
        log.removeHandler(notes)
        log.setLevel(level)


def _report(kind: str, message: object) -> None:
    print(f"absa-engine: {kind}: {printable(str(message))}", file=sys.stderr)
