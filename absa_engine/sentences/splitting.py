"""Cuts a whole review into sentences, and joins their answers again."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

from absa_engine.schema import Prediction, SentimentTuple, Span, fields_of, tuple_key
from absa_engine.sentences.starts import PLAIN_SENTENCE, sentence_starts

# Longer than nearly all labelled sentences, and short enough for any tokenizer's prompt.
LONGEST_SENTENCE = 600
# Of the texts in public sentence sets, at most 7% are cut in two. Of en-Phone's reviews, 65% are.
_SHARE_OF_REVIEWS = 0.25
_PAUSES = (
    re.compile(r"(?s).*([.!?;]\s|[。！？；])"),
    re.compile(r"(?s).*(,\s|[，、])"),
    re.compile(r"(?s).*\s"),
)


def sentences(text: str, language: str | None = None) -> dict[int, str]:
    """The sentences, keyed by start offset. There is at least one; only white space is dropped."""
    is_plain = PLAIN_SENTENCE.fullmatch(text)
    if is_plain and len(text) <= LONGEST_SENTENCE and text == text.strip():
        return {0: text}
    code = re.split("[_-]", language)[0].lower() if language else "en"
    starts = set() if is_plain else sentence_starts(text, code)
    spans: list[Span] = []
    for sentence in pairwise(sorted({0, len(text)} | starts)):
        for start, end in _short_pieces(text, *sentence):
            if bare := (piece := text[start:end]).strip():
                start += len(piece) - len(piece.lstrip())
                end = start + len(bare)
                # A stray "!", smiley or "10/10" belongs to the sentence before it, as does ", and".
                is_stray = not has_letter(bare) or bare[0] in ",;."
                if is_stray and spans and end - spans[-1][0] <= LONGEST_SENTENCE:
                    start = spans.pop()[0]
                spans.append((start, end))
    return {start: text[start:end] for start, end in spans} or {0: text}


def has_letter(text: str) -> bool:
    return any(map(str.isalpha, text))


def are_whole_reviews(texts: Iterable[str], language: str | None = None) -> bool:
    """Whether a data set's texts are reviews of several sentences, and not single sentences."""
    several = [len(sentences(text, language)) > 1 for text in texts]
    return sum(several) > _SHARE_OF_REVIEWS * len(several)


def joined(text: str, by_offset: Mapping[int, Prediction]) -> Prediction:
    """Merge the sentences' predictions. Of equal tuples without spans, the likeliest is kept."""
    tuples: dict[object, SentimentTuple] = {}
    parts = list(by_offset.values())
    if len(parts) == 1 and 0 in by_offset:
        return replace(parts[0], text=text, tuples=parts[0].tuples.copy())
    for start, part in by_offset.items():
        for sentiment in part.tuples:
            aspect, opinion = (
                span and (span[0] + start, span[1] + start)
                for span in (sentiment.aspect_span, sentiment.opinion_span)
            )
            key = tuple_key(sentiment), aspect, opinion
            if key not in tuples or tuples[key].confidence < sentiment.confidence:
                tuples[key] = replace(sentiment, aspect_span=aspect, opinion_span=opinion)
    return Prediction(
        text,
        list(tuples.values()),
        parts[0].elements,
        any(part.truncated for part in parts),
        sum(part.unreadable for part in parts),
        tuple(token for part in parts for token in part.token_ids),
        sum(part.rollbacks for part in parts),
        "\n".join(part.reasoning for part in parts if part.reasoning),
        fields=fields_of(parts),
    )


def _short_pieces(text: str, start: int, end: int) -> Iterator[Span]:
    """Cut a run-on sentence at the strongest pause in the second half of each window."""
    while end - start > LONGEST_SENTENCE:
        window = start + LONGEST_SENTENCE // 2, start + LONGEST_SENTENCE
        pause = next(filter(None, (mark.match(text, *window) for mark in _PAUSES)), None)
        yield start, (start := pause.end() if pause else window[1])
    yield start, end
