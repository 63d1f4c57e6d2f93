"""Score a model, or a file of its predictions, on a labelled data set."""

import json
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from absa_engine import metrics
from absa_engine.cli import options
from absa_engine.data import read_predictions, untied_terms
from absa_engine.data.destination import check_output
from absa_engine.evaluation import breakdown, errors
from absa_engine.grammar.templates import Template
from absa_engine.schema import TASKS, Example, Prediction, term_key
from absa_engine.terminal_output import markdown, printable

SCORING: options.Options = {
    "score_as": {"choices": TASKS, "help": "score this task's elements only"},
    "convention": {"choices": metrics.CONVENTIONS, "default": "default", "help": "a paper's"},
    **options.INPUT,
    "json": {"action": "store_true", "help": "print the figures as JSON"},
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help=options.DATA_SET)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--predictions", metavar="FILE", help="score what predict wrote")
    source.add_argument("--replies", metavar="FILE", help="score an OpenAI batch's output")
    parser.add_argument("--split", **options.SPLIT)
    parser.add_argument("--details", action="store_true", help="by element and label; the errors")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="the errors, as .png, .svg, .pdf")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing plot")
    options.add_group(parser, "scoring", SCORING)
    options.add_engine_arguments(parser)


def run(arguments: Namespace) -> None:
    from absa_engine.evaluation.significance import f1_interval

    if arguments.plot:
        check_output(arguments.plot, overwrite=arguments.overwrite)
    examples = options.labelled_data(arguments, arguments.file, _template(arguments))
    predictions = _predictions(arguments, examples)
    stored = bool(arguments.predictions or arguments.replies)
    comparison = compared(arguments, predictions, examples, check_categories=stored)
    score = comparison.score
    figures: dict[str, Any] = {
        **score.figures,
        "continuous_interval" if comparison.numbers else "interval": f1_interval(comparison),
        **{name: getattr(score, name) for name in ("correct", "predicted", "gold", "elements")},
        "texts": len(comparison.pairs),
        "untied": len(untied_terms(examples)),
        **{
            name: sum(getattr(prediction, name) for prediction in predictions)
            for name in ("truncated", "unreadable", "rollbacks")
        },
    }
    labels = (
        "category",
        "polarity",
        *(name for name in comparison.fields if name not in comparison.numbers),
    )
    parts = {
        "element": breakdown.by_element(comparison),
        **{name: breakdown.by_label(comparison, name) for name in labels},
    }
    mistakes = errors.find_errors(predictions, examples, arguments.score_as)
    if arguments.json:
        print(json.dumps(figures | _details(parts, mistakes) if arguments.details else figures))
    else:
        print_figures(figures)
        if arguments.details:
            _print_details(parts, mistakes)
    if arguments.plot:
        errors.plot(mistakes, arguments.plot, overwrite=arguments.overwrite)


def stored_predictions(
    arguments: Namespace, path: str, examples: Sequence[Example]
) -> list[Prediction]:
    # The reader warns if it must assume that opinions were predicted.
    scores_opinions = not arguments.score_as and "opinion" in examples[0].elements
    with warnings.catch_warnings(action=None if scores_opinions else "ignore"):
        predictions = read_predictions(path, arguments.column)
    # A table with a row for each label gets a prediction for each row, but is scored by text.
    by_text = list({term_key(prediction.text): prediction for prediction in predictions}.values())
    return by_text if len(by_text) == len(examples) else predictions


def compared(
    arguments: Namespace, predictions: Sequence[Example], examples: Sequence[Example], **more: Any
) -> metrics.Comparison:
    tokenizer = None
    if arguments.convention == "mvp":
        from absa_engine.models.checkpoint import Checkpoint

        tokenizer = Checkpoint(arguments.model).tokenizer
    settings = {"task": arguments.score_as, "convention": arguments.convention}
    return metrics.compare(predictions, examples, tokenizer=tokenizer, **settings, **more)


def print_figures(figures: Mapping[str, Any]) -> None:
    width = max(11, *(len(name) + 1 for name in figures))
    for name, value in figures.items():
        if name.endswith("interval"):
            value = "{:.2f} to {:.2f} (95%)".format(*value)
        elif isinstance(value, float):
            value = f"{value:.4f}" if name == "p_value" else f"{value:.2f}"
        print(f"{name:<{width}}{', '.join(value) if name == 'elements' else value}")


def _template(arguments: Namespace) -> Template | None:
    """The one that the answers are read by. Stored predictions need none."""
    if arguments.predictions:
        return None
    if arguments.replies:
        return options.hosted_batch(arguments).template
    return options.checkpoint_config(arguments).template


def _predictions(arguments: Namespace, examples: Sequence[Example]) -> list[Prediction]:
    texts = [example.text for example in examples]
    if (arguments.predictions or arguments.replies) and arguments.split is not None:
        raise ValueError("--split does not apply to stored predictions.")
    if arguments.predictions:
        options.refuse_decoding(arguments, "stored predictions")
        return stored_predictions(arguments, arguments.predictions, examples)
    if arguments.replies:
        return options.hosted_batch(arguments).read_replies(arguments.replies, texts)
    decoding, engine = options.decoding_arguments(arguments), options.load_engine(arguments)
    if "category" in TASKS.get(arguments.score_as, ["category"]):
        metrics.check_category_sets(engine.config.categories, examples)
    return engine.extract(texts, split=options.splits(arguments, texts), progress=True, **decoding)


def _details(
    parts: Mapping[str, Mapping[str, metrics.Score]], mistakes: errors.Errors
) -> dict[str, Any]:
    details: dict[str, Any] = {
        f"by_{name}": {label: score.figures | asdict(score) for label, score in scores.items()}
        for name, scores in parts.items()
    }
    details["errors"] = [
        {"element": name, "error": kind, "count": len(cases), "examples": list(map(asdict, cases))}
        for (name, kind), cases in mistakes.items()
    ]
    return details


def _print_details(parts: Mapping[str, Mapping[str, metrics.Score]], wrong: errors.Errors) -> None:
    for name, scores in parts.items():
        rows = [
            [printable(label), *map("{:.1f}".format, score.figures.values()), str(score.gold)]
            for label, score in scores.items()
        ]
        if rows:
            print("\n" + markdown([name, "precision", "recall", "F1", "gold"], rows))
    print("\n" + markdown(*errors.as_table(wrong)))
