"""A few labelled sentences of our own."""

from absa_engine import Example
from tests.builders import quad

EXAMPLES = [
    Example("The soup was great.", [quad("soup", "great")]),
    Example("Rude waiter.", [quad("waiter", "Rude", "SERVICE#GENERAL", "negative")]),
    Example("Fresh bread and tasty wine.", [quad("bread", "Fresh"), quad("wine", "tasty")]),
    Example("Tiny portions.", [quad("portions", "Tiny", "FOOD#STYLE_OPTIONS", "negative")]),
    Example("We came on Monday.", []),
]


def write(path, examples=EXAMPLES):
    path.parent.mkdir(parents=True, exist_ok=True)
    labels = ([[t.aspect, t.category, t.polarity, t.opinion] for t in e.tuples] for e in examples)
    path.write_text(
        "".join(f"{e.text}####{own}\n" for e, own in zip(examples, labels, strict=True))
    )
    return str(path)
