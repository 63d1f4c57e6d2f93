"""The XML of SemEval 2014 (task 4) and 2016 (task 5)."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from absa_engine.data import labels
from absa_engine.data.text_files import File, located
from absa_engine.schema import TASKS, SentimentTuple

_XML_START = re.compile(r"\s*<(\?xml|!--|!DOCTYPE|Reviews|sentences)", re.I)


def is_xml(first_lines: Sequence[str]) -> bool:
    return bool(first_lines and _XML_START.match(first_lines[0]))


def read(path: File, encoding: str | None) -> list[labels.Labelled]:
    root, line_of = _parse(path, encoding)
    # 2014 lists terms and categories apart, so only its terms make tuples.
    if root.find(".//aspectTerm") is not None:
        tag, attribute, elements = "aspectTerm", "term", TASKS["e2e"]
    elif root.find(".//Opinion[@target]") is not None:
        tag, attribute, elements = "Opinion", "target", TASKS["tasd"]
    else:  # the laptop files of 2016 label categories without targets
        tag, attribute, elements = "Opinion", "target", ("category", "polarity")
        if root.find(".//aspectCategory") is not None:
            tag = "aspectCategory"
    sentences, read_labels = [], 0
    for sentence in root.iter("sentence"):
        if (text := sentence.findtext("text")) is None:
            raise ValueError(f"line {line_of[sentence]}: the sentence has no <text>.")
        tuples = []
        for label in sentence.iter(tag):
            with located(f"line {line_of[label]}"):
                tuples.append(_read_tuple(label, attribute))
        sentences.append(labels.Labelled(text, tuples, elements))
        read_labels += len(tuples)
    if read_labels != sum(1 for _ in root.iter(tag)):
        raise ValueError("it has labels outside its sentences. Give the sentence-level file.")
    return sentences


def _parse(path: File, encoding: str | None) -> tuple[Element, dict[Element, int]]:
    parser, builder, line_of = expat.ParserCreate(encoding), TreeBuilder(), {}
    depth = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > 32:
            raise ValueError(f"line {parser.CurrentLineNumber}: the XML is nested too deeply.")
        line_of[builder.start(tag, attributes)] = parser.CurrentLineNumber

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_entity(name: str, *_: object) -> None:
        line = parser.CurrentLineNumber
        raise ValueError(f"line {line}: XML entities such as &{name}; are not expanded. Remove it.")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    try:
        with Path(path).open("rb") as file:
            parser.ParseFile(file)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(
            f"the XML is not well formed, or not in the encoding that it declares: {error}."
        ) from None
    return builder.close(), line_of


def _read_tuple(label: Element, attribute: str) -> SentimentTuple:
    start, end = int(label.get("from") or -1), int(label.get("to") or -1)
    aspect, polarity = labels.term(label.get(attribute, "")), labels.polarity(label.get("polarity"))
    span = (start, end) if start >= 0 else None
    return SentimentTuple(aspect, label.get("category"), None, polarity, span)
