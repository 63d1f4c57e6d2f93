"""What the examples share: their command line, and a data set as prompts and targets."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from absa_engine import Example, Template, read_dataset


def parse(model: str) -> Namespace:
    parser = ArgumentParser()
    parser.add_argument("train", type=read_dataset, help="ACOS training data")
    parser.add_argument("dev", type=read_dataset, help="ACOS dev data")
    parser.add_argument("--model", default=model)
    parser.add_argument("--output", default="trained")
    parser.add_argument("--epochs", type=int, default=3)
    given = parser.parse_args()
    given.categories = sorted({one.category for e in given.train + given.dev for one in e.tuples})
    return given


def pairs(examples: Sequence[Example], template: Template) -> list[tuple[str, str]]:
    return [(template.prompt_for(one.text), template.target_for(one.tuples)) for one in examples]
