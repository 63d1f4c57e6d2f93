"""The automaton against every gold target in the public data sets."""

from itertools import product

import pytest

from absa_engine import read_dataset, score
from absa_engine.core.strategy import is_looping
from absa_engine.grammar.constraints import Constraint
from absa_engine.grammar.reader import Reader
from absa_engine.metrics import as_smid_keeps
from absa_engine.schema import POLARITIES, TASKS, category_key, term_key, tuple_key
from tests import builders
from tests.grammar.test_automaton import assert_slices

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore:.*not in their text")]

LANGUAGES = ["en", "es", "fr", "nl", "ru", "tr"]
SMID_TABLE_3 = {
    "train": ([1800, 1863, 1559, 1549, 3289, 1108], [2266, 2455, 2276, 1676, 3697, 1386]),
    "dev": ([200, 207, 174, 173, 366, 124], [241, 265, 254, 184, 392, 149]),
    "test": ([676, 881, 694, 575, 1209, 144], [859, 1072, 954, 613, 1300, 159]),
}


@pytest.fixture(scope="module")
def datasets(assets):
    files = [path for path in (assets / "data").glob("*/**/*") if path.is_file()]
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
            ("t5", "dlo"),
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
            writable = filter(grammar.template.can_write, example.tuples)
            if tuples := [one for one in writable if can_be_written(one, example.text)]:
                target = grammar.template.target_for(tuples)
                tokens = builders.answer_tokens(grammar.vocabulary, target)
                reader = Reader(Constraint(grammar, example.text, "spans"))
                total += 1
                if reader.constraint.automaton.accepts(tokens):
                    accepted += 1
                    assert_slices(reader.prediction(tokens, []))
    print(f"\n{kind}, {template}: {accepted} of {total} in {len(datasets)} files")
    assert total > 30_000
    assert accepted >= 0.999 * total


def test_no_gold_answer_would_be_taken_for_a_loop(datasets):
    answers = [list(map(tuple_key, e.tuples)) for examples in datasets.values() for e in examples]
    assert len(answers) > 50_000
    assert not [keys for keys in answers for end in range(len(keys)) if is_looping(keys[:end])]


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
        ("semeval2016/nl/test.xml", 575, 613),
        ("semeval2016/tr/test.xml", 144, 159),
        ("acos-tsv/restaurant/test.tsv", 583, 916),
        ("acos-tsv/laptop/test.tsv", 816, 1161),
        ("pyabsa-jsonl/restaurant16/test.jsonl", 583, 916),
        *(
            (f"semeval2016-smid/{language}/{split}.xml", *pair)
            for split, counts in SMID_TABLE_3.items()
            for language, *pair in zip(LANGUAGES, *counts, strict=True)
        ),
    ],
)
def test_published_counts(datasets, name, texts, tuples):
    assert (len(datasets[name]), sum(len(one.tuples) for one in datasets[name])) == (texts, tuples)


def test_counts_under_smids_convention(datasets):
    kept = [as_smid_keeps(datasets[f"semeval2016-smid/{name}/test.xml"]) for name in LANGUAGES]
    assert list(map(len, kept)) == [587, 677, 583, 450, 905, 124]
    distinct = [score(own, own, convention="smid").gold for own in kept]
    assert distinct == [859, 1066, 953, 613, 1293, 159]
    assert [len(datasets[f"m-absa/restaurant/{name}/test.txt"]) for name in ("de", "zh")] == [
        544
    ] * 2


@pytest.mark.parametrize(
    ("name", "original"),
    [
        ("acos-tsv/restaurant/test.tsv", "acos/rest16/test.txt"),
        ("acos-tsv/laptop/test.tsv", "acos/laptop16/test.txt"),
        ("pyabsa-jsonl/restaurant16/test.jsonl", "acos/rest16/test.txt"),
    ],
)
def test_three_forms_of_one_data_set_agree(datasets, name, original):
    found = score(datasets[name], datasets[original])
    assert found.predicted == found.gold >= found.correct >= found.gold - 1
