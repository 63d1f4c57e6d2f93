"""Hosted chat models: their prompts as an OpenAI batch file, and their replies as predictions."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import shake_128
from os import PathLike
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from absa_engine.data import read_lines
from absa_engine.grammar.config import Config
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.normalisation import normalise
from absa_engine.grammar.reader import read_answer
from absa_engine.grammar.templates import Template
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.input_checks import checked_texts
from absa_engine.schema import Prediction

# The Batch API's own limits for one file.
MAX_REQUESTS = 50_000
MAX_BYTES = 200_000_000
# Reasoning and search models refuse a temperature, which fails every request of the batch.
_TAKES_TEMPERATURE = re.compile(r"(ft:)?(chat)?gpt-(4|3\.5)(?!.*-search-)")


class HostedBatch:
    """Nothing is sent anywhere: you upload the requests and download the replies."""

    def __init__(
        self,
        *,
        template: str | Template = "llm",
        task: str | None = None,
        categories: Sequence[str] | None = None,
        normalisation: Sequence[str] = (),
    ) -> None:
        self._config = Config.resolve(template, task, categories, normalisation)

    @property
    def template(self) -> Template:
        return self._config.template

    def requests(
        self, texts: Iterable[str], model: str, *, temperature: float | None = None
    ) -> list[dict[str, Any]]:
        """The lines of a batch file, one for each text.

        `temperature` defaults to 0 for models known to accept one, and is otherwise omitted.
        """
        texts, config = checked_texts(texts), self._config
        if temperature is None:
            temperature = 0 if _TAKES_TEMPERATURE.match(model) else None
        elif not isinstance(temperature, int | float) or not 0 <= temperature <= 2:
            raise ValueError(f"temperature must be from 0 to 2, not {temperature!r}.")
        sampling = {} if temperature is None else {"temperature": temperature}
        lines, size = [], 0
        for row, text in enumerate(texts):
            shown = normalise(text, config.normalisation)
            messages = config.template.messages_for(shown, config.categories)
            body = {"model": model, "messages": messages, **sampling}
            request = {"method": "POST", "url": "/v1/chat/completions", "body": body}
            lines.append({"custom_id": _request_id(row, text), **request})
            size += len(json.dumps(lines[-1], ensure_ascii=False).encode()) + 1
            if size > MAX_BYTES or row == MAX_REQUESTS:
                raise ValueError(
                    f"A batch file holds at most {MAX_REQUESTS} texts and {MAX_BYTES // 10**6} MB. "
                    f"The first {row} of these {len(texts)} texts fit. Split the input."
                )
        return lines

    def read_replies(self, path: str | PathLike[str], texts: Iterable[str]) -> list[Prediction]:
        """A prediction for each text. A failed or missing reply counts as one unreadable piece."""
        texts = checked_texts(texts)
        replies = _load_replies(path, {_request_id(row, text) for row, text in enumerate(texts)})
        grammar = Grammar(self._config, Vocabulary(_byte_tokenizer()))
        predictions = []
        for row, text in enumerate(texts):
            content, finished = replies.get(_request_id(row, text), (None, True))
            # A model that is stuck can write pages of white space, which the parser is slow on.
            answer = grammar.vocabulary.as_plain_text(" ".join((content or "").split()))
            [tokens] = grammar.vocabulary.encode([answer])
            end = list(grammar.vocabulary.end_tokens) if finished else []
            parsed = read_answer(grammar, text, tokens + end)
            unreadable = parsed.unreadable + (not content)
            predictions.append(replace(parsed, token_ids=(), unreadable=unreadable))
        return predictions


def _request_id(row: int, text: str) -> str:
    """The digest keeps replies from being scored against another file's texts."""
    return f"{row}-{shake_128(text.encode()).hexdigest(4)}"


def _load_replies(path: str | PathLike[str], ids: set[str]) -> dict[str, tuple[str | None, bool]]:
    """Map each request id to (reply text, whether it finished). Lines may be in any order."""
    replies: dict[str, tuple[str | None, bool]] = {}
    for number, line in enumerate(read_lines(path), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        match record:
            case {"custom_id": str(name), "response": response} if name in ids:
                content, finished = _reply(response)
                if content or name not in replies:  # a retry may follow a failure
                    replies[name] = content, finished
            case {"custom_id": name, "response": _}:
                raise ValueError(f"{path}: line {number}: {name!r} was not made from these texts.")
            case _:
                raise ValueError(
                    f"{path}: line {number}: expected a line of an OpenAI batch's output."
                )
    if not replies:
        raise ValueError(f"{path}: the file holds no replies.")
    return replies


def _reply(response: object) -> tuple[str | None, bool]:
    match response:
        case {"body": {"choices": [{"message": {"content": str(content)}} as choice, *_]}}:
            return content, choice.get("finish_reason") != "length"
    return None, True


def _byte_tokenizer() -> Any:
    """A token for each byte, so that replies are read by the same code as our own answers."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: token for token, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|end|>")
