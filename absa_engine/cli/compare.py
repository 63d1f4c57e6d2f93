"""Test whether two files of predictions differ in F1 by more than chance."""

import json
from argparse import ArgumentParser, Namespace

from absa_engine.cli import evaluate, options
from absa_engine.metrics import ContinuousScore, Score


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help=options.DATA_SET)
    parser.add_argument("predictions", nargs=2, help="files that predict wrote")
    parser.add_argument("--model", help="whose tokenizer --convention mvp uses")
    options.add_group(parser, "scoring", evaluate.SCORING | options.OWN_LABELS)


def run(arguments: Namespace) -> None:
    from absa_engine.evaluation.significance import paired_test

    examples = options.labelled_data(arguments, arguments.file)
    first, second = (
        evaluate.compared(
            arguments, evaluate.stored_predictions(arguments, path, examples), examples
        )
        for path in arguments.predictions
    )
    difference = paired_test(first, second)
    figures = {
        "first": _f1(first.score),
        "second": _f1(second.score),
        "difference": difference.f1,
        "interval": difference.interval,
        "p_value": difference.p_value,
    }
    if arguments.json:
        print(json.dumps(figures))
    else:
        evaluate.print_figures(figures)


def _f1(score: Score) -> float:
    """The one that the test is on."""
    return score.continuous_f1 if isinstance(score, ContinuousScore) else score.f1
