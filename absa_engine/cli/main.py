"""Runs a command, and turns a user's mistake into one line."""

import argparse
import sys
from collections.abc import Sequence

from absa_engine.cli import bench, calibrate, cross_lingual, evaluate, predict, train

_COMMANDS = {
    "predict": predict,
    "evaluate": evaluate,
    "train": train,
    "calibrate": calibrate,
    "cross-lingual": cross_lingual,
    "bench": bench,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="absa-engine", description="Turn reviews into (aspect, category, opinion, polarity)."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    arguments = parser.parse_args(argv)
    try:
        _COMMANDS[arguments.command].run(arguments)
    except (ValueError, OSError) as error:
        print(f"absa-engine: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
