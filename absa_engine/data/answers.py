"""What is stored for one input row, in every form of output."""

from typing import Any

from absa_engine.schema import ELEMENTS, TERMS, Prediction

# One row's tuples, as plain data. "reasoning" and "error" are there only where they say something.
Answer = dict[str, Any]
ANSWER_KEYS = ("tuples", "truncated", "reasoning", "error")


def as_answer(prediction: Prediction) -> Answer:
    answer = {"tuples": list(map(vars, prediction.tuples)), "truncated": prediction.truncated}
    return answer | {"reasoning": prediction.reasoning} if prediction.reasoning else answer


def failed(error: object) -> Answer:
    return {"tuples": [], "truncated": False, "error": str(error)}


def answer_types() -> dict[str, Any]:
    import pyarrow as pa

    spans = {f"{term}_span": pa.list_(pa.int64()) for term in TERMS}
    one = pa.struct(dict.fromkeys(ELEMENTS, pa.string()) | spans | {"confidence": pa.float64()})
    kinds = pa.list_(one), pa.bool_(), pa.string(), pa.string()
    return dict(zip(ANSWER_KEYS, kinds, strict=True))
