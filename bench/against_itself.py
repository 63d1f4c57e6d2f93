"""Whether the intervals can be trusted on this machine: Greedy against itself should cover 1.

Each trial is on other texts. The trials are run alone, and then beside a busy process.
"""

import subprocess
import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from statistics import median

from absa_engine import Engine, benchmark, read_texts
from absa_engine.cli import options

TRIALS, NEEDED = 20, 18


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--texts", default=4, help="in a trial (default: 4)", **options.COUNT)
    parser.add_argument("--seconds", type=float, default=4, help="a trial's budget (default: 4)")
    options.add_group(parser, "model", options.MODEL)
    arguments = parser.parse_args()
    engine = Engine.from_pretrained(
        **options.with_files_read(options.given_of(arguments, options.MODEL))
    )
    texts, size, passed = read_texts(arguments.file), arguments.texts, True
    for setting in ("alone", "beside a busy process"):
        with ExitStack() as stack:
            if setting != "alone":
                busy = stack.enter_context(
                    subprocess.Popen([sys.executable, "-c", "while 1: pass"])
                )
                stack.callback(busy.kill)
            rows = [
                benchmark(
                    engine,
                    texts[size * trial :][:size],
                    ["greedy", "greedy"],
                    seconds=arguments.seconds,
                    memory=False,
                ).rows[1]
                for trial in range(TRIALS)
            ]
        intervals = [row.ratio_interval for row in rows if row.ratio_interval]
        covered = sum(low <= 1 <= high for low, high in intervals)
        width = median(high - low for low, high in intervals)
        tight = sum(row.is_tight for row in rows)
        print(f"{setting}: {covered} of {TRIALS} cover 1; {tight} tight; median width {width:.2f}")
        passed &= covered >= NEEDED
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
