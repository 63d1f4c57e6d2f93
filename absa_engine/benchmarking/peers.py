"""`model.generate` as a peer, and what any unconstrained peer needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch

from absa_engine.benchmarking.peer_processes import Extract
from absa_engine.core.request import MAX_NEW_TOKENS
from absa_engine.grammar.config import CONFIG_NAME, Config
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.prompts import Conventions
from absa_engine.grammar.reader import read_answer
from absa_engine.grammar.vocabulary import Vocabulary
from absa_engine.models.checkpoint import Checkpoint, silence_loading
from absa_engine.models.families import conventions_of
from absa_engine.schema import Prediction
from absa_engine.strategies.beam import Beam


@dataclass(frozen=True)
class Setup:
    loading: Mapping[str, Any]  # arguments of Engine.from_pretrained
    decoding: Mapping[str, Any]  # arguments of Engine.extract

    @property
    def max_new_tokens(self) -> int:
        return self.decoding.get("max_new_tokens", MAX_NEW_TOKENS)

    @property
    def beams(self) -> int:
        strategy = self.decoding.get("strategy")
        return strategy.width if isinstance(strategy, Beam) else 1

    def checkpoint(self) -> Checkpoint:
        silence_loading()
        return Checkpoint(self.loading.get("model"))

    def load_model(self) -> Any:
        placement = {
            key: self.loading[key] for key in ("device", "dtype", "quantize") if key in self.loading
        }
        return self.checkpoint().load_model(**placement)

    def grammar(self, ends: Sequence[int] = ()) -> Grammar:
        checkpoint = self.checkpoint()
        given = {key: self.loading.get(key) for key in ("task", *(f.name for f in fields(Config)))}
        config = Config.load(checkpoint.file(CONFIG_NAME), **given)
        return Grammar(config, Vocabulary(checkpoint.tokenizer, ends))


def load_generate(setup: Setup) -> Extract:
    model = setup.load_model()
    conventions = conventions_of(model)
    grammar, language = setup.grammar(conventions.end_tokens), setup.decoding.get("language")
    start = grammar.prompter.answer_start(conventions, language, constrained=False)

    def generate(prompts: Sequence[list[int]], size: int) -> list[list[int]]:
        vocabulary, limit = grammar.vocabulary, setup.max_new_tokens
        return generate_plainly(
            model, prompts, start, vocabulary, size, limit, num_beams=setup.beams
        )

    return peer(grammar, generate, conventions, language)


def peer(
    grammar: Grammar,
    generate: Callable[[list[list[int]], int], list[list[int]]],
    conventions: Conventions,
    language: str | None = None,
) -> Extract:
    """Put our prompts before a generator of tokens, and our lenient parser after it."""

    def extract(texts: Sequence[str], batch_size: int) -> list[Prediction]:
        answers = generate(grammar.prompter.prompts(texts, conventions, language), batch_size)
        return [
            read_answer(grammar, text, tokens) for text, tokens in zip(texts, answers, strict=True)
        ]

    return extract


def generate_plainly(
    model: Any,
    prompts: Sequence[list[int]],
    start: Sequence[int],
    vocabulary: Vocabulary,
    size: int,
    limit: int,
    **options: Any,
) -> list[list[int]]:
    """`model.generate` on batches of similar length. Each answer stops at its end token."""
    causal, ends = not start, sorted(vocabulary.end_tokens)
    # Penalties and bans in a model's generation config would make it another search.
    plain: dict[str, Any] = {
        "do_sample": False,
        "num_beams": 1,
        "no_repeat_ngram_size": 0,
        "repetition_penalty": 1.0,
    }
    plain |= {"forced_bos_token_id": None, "forced_eos_token_id": None, "min_length": 0}
    answers: list[list[int]] = [[] for _ in prompts]
    by_length = sorted(range(len(prompts)), key=lambda row: len(prompts[row]))
    for first in range(0, len(prompts), size):
        rows = by_length[first : first + size]
        padded = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(prompts[row]) for row in rows],
            batch_first=True,
            padding_value=-1,
            padding_side="left" if causal else "right",
        ).to(model.device)
        starts = torch.tensor([start] * len(rows), device=model.device)
        output = model.generate(
            **({} if causal else {"decoder_input_ids": starts}),
            input_ids=padded.where(padded >= 0, ends[0]),
            attention_mask=(padded >= 0).long(),
            max_new_tokens=limit,
            eos_token_id=ends,
            pad_token_id=ends[0],
            **plain | options,
        )
        written = output[:, padded.shape[1] if causal else len(start) :].tolist()
        for row, tokens in zip(rows, written, strict=True):
            stop = next((i for i, token in enumerate(tokens) if token in ends), len(tokens))
            answers[row] = tokens[: stop + 1]
    return answers
