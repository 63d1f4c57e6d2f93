import pytest

from absa_engine import SentimentTuple, read_dataset
from absa_engine.data import read_texts
from absa_engine.schema import TASKS

TEXT = " Mo's pie is warm"
XML = """<?xml version="1.0" encoding="UTF-8"?>
<Reviews><Review><sentences>
<sentence id="a"><text>Crêpes &amp; tea</text><Opinions>
  <Opinion target="Crêpes" category="FOOD#QUALITY" polarity="positive" from="0" to="6"/>
  <Opinion target="Tea" category="DRINKS#QUALITY" polarity="conflict" from="9" to="12"/>
  <Opinion target="" category="FOOD#PRICES" polarity="neutral" from="-1" to="0"/>
</Opinions></sentence>
<sentence id="b" OutOfScope="TRUE"><text/></sentence>
</sentences></Review></Reviews>"""


@pytest.fixture
def write(tmp_path):
    def save(content, encoding="utf-8", name="data"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("labels", "task", "expected"),
    [
        ("[['pie', 'food', 'positive', 'NULL']]", "acos", ("pie", "food", None, "positive")),
        ("[['NULL', 'food', 'Neutral', 'warm ']]", "acos", (None, "food", "warm", "neutral")),
        ("[('Mo's pie', 'food', 'negative')]", "tasd", ("Mo's pie", "food", None, "negative")),
        ("[('Mo 's', 'food', 'negative')]", "tasd", ("Mo 's", "food", None, "negative")),
        (
            "[([0, 1], [3], 'POS')]",
            "aste",
            ("Mo's pie", None, "warm", "positive", (1, 9), (13, 17)),
        ),
        (
            "[['A#B', '-1,-1', '12,18', '0']]",
            "acos",
            (None, "A#B", "warm", "negative", None, (13, 17)),
        ),
    ],
)
def test_labelled_lines(write, labels, task, expected):
    empty, example = read_dataset(write(f"no #### opinion####[]\n{TEXT}####{labels}\n"))
    assert (empty.text, empty.tuples) == ("no #### opinion", [])
    assert (example.text, example.tuples) == (TEXT, [SentimentTuple(*expected)])
    assert example.elements == empty.elements == TASKS[task]


def test_byte_order_mark_crlf_and_blank_lines(write):
    line = "a\u2028b####[('a', 'food', 'positive')]"
    clean = read_dataset(write(f"{line}\n{line}"))
    assert read_dataset(write(f"{line}\r\n\r\n{line}\r\n \r\n", "utf-8-sig")) == clean
    assert clean[0].text == "a\u2028b"


def test_semeval_2016(write):
    first, second = read_dataset(write(XML, "utf-8-sig"))
    assert (first.text, first.elements) == ("Crêpes & tea", TASKS["tasd"])
    assert first.tuples == [
        SentimentTuple("Crêpes", "FOOD#QUALITY", None, "positive", (0, 6)),
        SentimentTuple("Tea", "DRINKS#QUALITY", None, "conflict"),
        SentimentTuple(None, "FOOD#PRICES", None, "neutral"),
    ]
    assert (second.text, second.tuples) == ("", [])


def test_semeval_2014(write):
    term = '<aspectTerm term="pie" polarity="negative" from="5" to="8"/>'
    sentence = f"<sentence><text>cold pie</text><aspectTerms>{term}</aspectTerms></sentence>"
    [example] = read_dataset(write(f"<sentences>{sentence}</sentences>"))
    assert example.tuples == [SentimentTuple("pie", polarity="negative", aspect_span=(5, 8))]
    assert example.elements == TASKS["e2e"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no sentences"),
        ("a####[]\nno labels", "line 2: expected text####"),
        ("a####[exit(1)]", "line 1: the labels"),
        ("a####" + "[" * 5000, "line 1: the labels"),
        ("a####[('a', 'food', 'meh')]", "'meh' is not a polarity"),
        ("a####[('a', 'food')]", "is neither"),
        ("a####[([4], [0], 'POS')]", "not within the text"),
        ("a####[([0], [0], 'POS'), ('a', 'b', 'POS')]", "other elements"),
        (XML[:-4], "not well formed"),
        (XML.replace("neutral", "meh"), "sentence a: 'meh'"),
    ],
    ids=range(10),
)
def test_errors_name_the_file_and_the_cause(write, content, message):
    with pytest.raises(ValueError, match=f"data: .*{message}"):
        read_dataset(write(content))


def test_another_encoding_is_named(write):
    with pytest.raises(ValueError, match="not UTF-8"):
        read_dataset(write("crêpe####[]", "cp1252"))


def test_texts_of_plain_and_labelled_files(write):
    assert read_texts(write("one\n\nthree ####[sic]\nfour\n")) == [
        "one",
        "",
        "three ####[sic]",
        "four",
    ]
    assert read_texts(write("one####[]\n")) == ["one"]
    assert read_texts(write(XML)) == ["Crêpes & tea", ""]
    with pytest.raises(ValueError, match="tables are not read"):
        read_texts(write("id,text\n1,one\n", name="reviews.CSV"))
