"""The automaton against every gold target in the public data sets."""

from itertools import product

import pytest

from absa_engine import read_dataset
from absa_engine.grammar.reader import Reader
from absa_engine.schema import POLARITIES, TASKS, category_key, term_key
from tests import builders
from tests.grammar.test_automaton import assert_slices

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def datasets(assets):
    files = [*(assets / "data").rglob("*.txt"), *(assets / "data").rglob("*.xml")]
    return {path.relative_to(assets / "data").as_posix(): read_dataset(path) for path in files}


def can_be_written(one, text):
    terms = (term for term in (one.aspect, one.opinion) if term)
    return one.polarity in POLARITIES and all(term_key(term) in term_key(text) for term in terms)


@pytest.mark.parametrize(
    ("kind", "template"),
    [
        *product(builders.TOKENIZERS, ["mvp", "tree"]),
        *[
            ("xlm-r", "markers"),
            ("bart", "otg"),
            ("t5", "paraphrase"),
            ("t5", "gas"),
            ("smollm2", "llm"),
        ],
    ],
)
def test_gold_targets_are_accepted(datasets, kind, template):
    accepted = total = 0
    for examples in datasets.values():
        task = next(task for task in TASKS if TASKS[task] == examples[0].elements)
        labels = {category_key(t.category) for e in examples for t in e.tuples if t.category}
        grammar = builders.grammar(kind, template, task, sorted(labels))
        for example in examples:
            if tuples := [one for one in example.tuples if can_be_written(one, example.text)]:
                target = grammar.template.target_for(tuples)
                tokens = builders.answer_tokens(grammar.vocabulary, target)
                reader = Reader(grammar, example.text, "spans")
                total += 1
                if reader.accepts(tokens):
                    accepted += 1
                    assert_slices(reader.prediction(tokens, []))
    print(f"\n{kind}, {template}: {accepted} of {total} in {len(datasets)} files")
    assert total > 30_000
    assert accepted >= 0.999 * total


@pytest.mark.parametrize(
    ("name", "texts", "tuples"),
    [
        ("acos/rest16/test.txt", 583, 916),
        ("acos/laptop16/test.txt", 816, 1161),
        ("asqp/rest15/test.txt", 537, 795),
        ("asqp/rest16/test.txt", 544, 799),
        ("tasd/rest16/test.txt", 587, 859),
        ("aste-v2/14res/test.txt", 492, 994),
        ("aste-v2/14lap/test.txt", 328, 543),
        ("en-Phone/test.txt", 1061, 2344),
        ("semeval2016/en/test.xml", 676, 859),
    ],
)
def test_published_counts(datasets, name, texts, tuples):
    assert (len(datasets[name]), sum(len(one.tuples) for one in datasets[name])) == (texts, tuples)
