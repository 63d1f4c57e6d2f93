"""Score a model on a labelled data set."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from absa_engine.cli import options
from absa_engine.data import read_dataset
from absa_engine.metrics import score


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", help="text####[labels] lines, or SemEval XML")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--replies", metavar="FILE", help="score an OpenAI batch's output")
    options.add_engine_arguments(parser)


def run(arguments: Namespace) -> None:
    examples = read_dataset(arguments.file)
    texts = [example.text for example in examples]
    if arguments.replies:
        predictions = options.hosted_batch(arguments).read_replies(arguments.replies, texts)
    else:
        decoding = options.decoding_arguments(arguments)
        predictions = options.load_engine(arguments).extract(texts, progress=True, **decoding)
    result = score(predictions, examples)
    figures = {
        **result.figures,
        **asdict(result),
        "texts": len(examples),
        **{
            name: sum(getattr(prediction, name) for prediction in predictions)
            for name in ("truncated", "unreadable", "rollbacks")
        },
    }
    if arguments.json:
        print(json.dumps(figures))
        return
    figures["elements"] = ", ".join(result.elements)
    for name, value in figures.items():
        print(f"{name:<11}{value:.2f}" if isinstance(value, float) else f"{name:<11}{value}")
