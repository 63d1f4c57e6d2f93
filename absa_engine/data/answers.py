"""What is stored for one input row, in every form of output."""

from collections.abc import Mapping
from typing import Any

from absa_engine.data.field_specs import is_spec, parse_spec, spec_of
from absa_engine.schema import ELEMENTS, TERMS, Fields, Labels, Prediction, SentimentTuple

# One row's result as plain data. "reasoning" and "error" are present only if they are not empty,
# and "elements" only if there is no error. A template's fields end "elements", as specs, and only
# then do the tuples have an "extra".
Answer = dict[str, Any]
ANSWER_KEYS = ("tuples", "truncated", "elements", "reasoning", "error")
SPAN_KEYS = tuple(f"{term}_span" for term in TERMS)
_TUPLE_KEYS = (*ELEMENTS, *SPAN_KEYS, "confidence")


def as_answer(prediction: Prediction) -> Answer:
    fields = prediction.fields
    answer = {
        "tuples": [_stored_tuple(t, fields) for t in prediction.tuples],
        "truncated": prediction.truncated,
        "elements": [*prediction.elements, *(spec_of(*field) for field in fields.items())],
    }
    return answer | {"reasoning": prediction.reasoning} if prediction.reasoning else answer


def _stored_tuple(sentiment: SentimentTuple, fields: Fields) -> dict[str, Any]:
    stored = {key: getattr(sentiment, key) for key in _TUPLE_KEYS}
    return (
        stored | {"extra": {name: sentiment.extra[name] for name in fields}} if fields else stored
    )


def failed(error: object) -> Answer:
    return {"tuples": [], "truncated": False, "error": str(error)}


def stored_elements(cells: Mapping[str, Any]) -> tuple[str, ...] | None:
    """The task's elements in a stored row. None if `elements` is absent or a user's column."""
    listed = _task_words(cells)
    return tuple(name for name in ELEMENTS if name in listed) or None


def stored_fields(cells: Mapping[str, Any]) -> Fields:
    return dict(parse_spec(word) for word in _task_words(cells) if word not in ELEMENTS)


def _task_words(cells: Mapping[str, Any]) -> list[str]:
    stored = cells.get("elements")
    listed = stored.split() if isinstance(stored, str) else stored
    is_ours = isinstance(listed, list) and all(word in ELEMENTS or is_spec(word) for word in listed)
    return list(listed or ()) if is_ours else []


def answer_types(fields: Fields) -> dict[str, Any]:
    import pyarrow as pa

    spans = dict.fromkeys(SPAN_KEYS, pa.list_(pa.int64()))
    members = dict.fromkeys(ELEMENTS, pa.string()) | spans | {"confidence": pa.float64()}
    extra = {
        name: pa.string()
        if isinstance(kind, Labels)
        else pa.float64()
        if kind.decimals
        else pa.int64()
        for name, kind in fields.items()
    }
    struct = pa.struct(members | {"extra": pa.struct(extra)} if extra else members)
    kinds = pa.list_(struct), pa.bool_(), pa.list_(pa.string()), pa.string(), pa.string()
    return dict(zip(ANSWER_KEYS, kinds, strict=True))
