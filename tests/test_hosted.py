import json

import pytest

from absa_engine import HostedBatch
from tests.builders import CATEGORIES, values

TEXT = "Mo's Crêpes were great, the staff less so"
CREPES = ("Mo's Crêpes", "FOOD#QUALITY", None, "positive")
STAFF = ("staff", "SERVICE#GENERAL", None, "negative")
BATCH = HostedBatch(task="tasd", categories=CATEGORIES)


def reply_line(request, content, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    response = {"status_code": 200, "body": {"choices": [choice]}}
    return (
        json.dumps({"custom_id": request["custom_id"], "response": response, "error": None}) + "\n"
    )


def test_requests_have_the_batch_form():
    first, second = BATCH.requests([TEXT, TEXT], "gpt-4o-mini")
    assert first["custom_id"] != second["custom_id"]
    assert (first["method"], first["url"]) == ("POST", "/v1/chat/completions")
    assert first["body"]["model"] == "gpt-4o-mini"
    assert f'"""{TEXT}"""' in first["body"]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("content", "tuples", "unreadable"),
    [
        ('Sentiment elements: [("Mo\'s Crêpes", "food quality", "positive")]', [CREPES], 0),
        (
            "[('mo's crêpes','FOOD#QUALITY','Positive'),\n"
            " ('staff', 'service general', 'negative')]",
            [CREPES, STAFF],
            0,
        ),
        ("```\nSentiment elements: [(“staff”, “service general”, “negative”)]\n```", [STAFF], 0),
        ('Sure! [("staff", "service general", "negative"), ("staff", "bad")]', [STAFF], 2),
        ("Sentiment elements: []", [], 0),
        ("I cannot help with that.", [], 1),
        (None, [], 1),
    ],
)
def test_replies_are_read_leniently(tmp_path, content, tuples, unreadable):
    [request] = BATCH.requests([TEXT], "m")
    (path := tmp_path / "replies").write_text(reply_line(request, content))
    [found] = BATCH.read_replies(path, [TEXT])
    assert (values(found.tuples), found.unreadable) == (tuples, unreadable)


def test_replies_in_any_order_with_failures(tmp_path):
    texts = [TEXT, "staff", "failed", "missing"]
    first, second, third, _ = BATCH.requests(texts, "m")
    failure = {"custom_id": third["custom_id"], "response": None, "error": {"code": "timeout"}}
    cut = reply_line(second, '[("staff", "service general", "negative"), ("sta', "length")
    (path := tmp_path / "replies").write_text(
        f"{json.dumps(failure)}\n{cut}\n{reply_line(first, '[]')}"
    )
    found = [
        (len(one.tuples), one.truncated, one.unreadable) for one in BATCH.read_replies(path, texts)
    ]
    assert found == [(0, False, 0), (1, True, 0), (0, False, 1), (0, False, 1)]
    with pytest.raises(ValueError, match=r"line 1: .* not made from these texts"):
        BATCH.read_replies(path, texts[::-1])
    path.write_text(json.dumps(first))
    with pytest.raises(ValueError, match="line 1: expected"):
        BATCH.read_replies(path, texts)
