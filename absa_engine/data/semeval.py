"""The XML of SemEval 2014 (task 4) and 2016 (task 5)."""

import re
from pathlib import Path
from xml.etree import ElementTree

from absa_engine.data import labels
from absa_engine.schema import TASKS, Example, SentimentTuple

_XML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|!--|!DOCTYPE|Reviews|sentences)", re.I)


def is_xml(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_XML_START.match(file.read(256)))


def read(path: Path) -> list[Example]:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError) as error:
        raise ValueError(f"the XML is not well formed: {error}.") from None
    # 2014 lists terms and categories apart, so only its terms make tuples.
    is_2014 = root.find(".//aspectTerm") is not None
    tag, attribute, task = (
        ("aspectTerm", "term", "e2e") if is_2014 else ("Opinion", "target", "tasd")
    )
    examples = []
    for number, sentence in enumerate(root.iter("sentence"), start=1):
        try:
            text = sentence.findtext("text")
            if text is None:
                raise ValueError("it has no <text>.")
            tuples = [_read_tuple(label, attribute, text) for label in sentence.iter(tag)]
        except ValueError as error:
            raise ValueError(f"sentence {sentence.get('id', number)}: {error}") from None
        examples.append(Example(text, tuples, TASKS[task]))
    if not is_2014 and root.find(".//Opinion[@target]") is None:
        # The laptop files of 2016 label categories without targets.
        return [Example(one.text, one.tuples, ("category", "polarity")) for one in examples]
    return examples


def _read_tuple(label: ElementTree.Element, attribute: str, text: str) -> SentimentTuple:
    offsets = int(label.get("from") or -1), int(label.get("to") or -1)
    aspect, span = labels.term(label.get(attribute, ""), text, offsets)
    polarity = labels.polarity(label.get("polarity"))
    return SentimentTuple(aspect, label.get("category"), None, polarity, span)
