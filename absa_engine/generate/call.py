"""One call of `generate`: tensors to prompts, and answers to tensors."""

import itertools
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from transformers import generation

from absa_engine.core.request import BATCH_SIZE, Options, Prompt
from absa_engine.core.strategy import Strategy
from absa_engine.generate import constrained_search, drop_in, rows
from absa_engine.generate.settings import Settings
from absa_engine.grammar.config import checked_confidence
from absa_engine.grammar.reader import read_answer
from absa_engine.grammar.templates import Order
from absa_engine.input_checks import checked_texts
from absa_engine.runtime import Runtime
from absa_engine.schema import Prediction, tuple_key
from absa_engine.strategies.beam import Beam, BestBeams


@dataclass(frozen=True)
class Extras:
    """The arguments that `model.generate` does not have."""

    texts: Iterable[str] | None = None
    strategy: Strategy[Prediction] | None = None
    constraint: str = "spans"
    seed: int | None = None
    min_confidence: float = 0.0
    language: str | None = None


class Call:
    def __init__(
        self, runtime: Runtime, settings: Settings, extras: Extras, max_cache_tokens: int | None
    ) -> None:
        wanted, vocabulary = rows.as_list(settings["eos_token_id"]), runtime.grammar.vocabulary
        # A token that could be part of a term cannot end an answer, unless the model says so.
        special = {*vocabulary.end_tokens, *vocabulary.tokenizer.added_tokens_decoder}
        self._ends = [end for end in wanted if end in special] or sorted(vocabulary.end_tokens)
        self._beyond_strategies = settings.beyond_strategies()
        self._beyond_strategies += ["eos_token_id"] * (not special.issuperset(wanted))
        self._runtime = runtime = runtime.ending_with(self._ends)
        self._settings, self._extras, self._max_cache_tokens = settings, extras, max_cache_tokens
        self._frames, self._conventions = runtime.frames, runtime.conventions
        self._grammar = self._frames.grammar
        self._vocabulary = self._grammar.vocabulary
        self._strategy = settings.strategy(extras.strategy)
        self._keeps_order = self._strategy.orders(self._grammar.config) == [None]
        self._causal = self._conventions.start_token is None
        if self._causal:
            starts = ("decoder_start_token_id", "forced_bos_token_id")
            self._beyond_strategies += filter(settings.is_chosen, starts)
        checked_confidence(extras.min_confidence)
        self._seed = secrets.randbits(63) if extras.seed is None else extras.seed
        pads = (settings["pad_token_id"], self._vocabulary.tokenizer.pad_token_id, self._ends[0])
        self._pad, *_ = self._pads = [token for token in pads if token is not None]

    def __call__(
        self,
        input_ids: Any,
        attention_mask: Tensor | None,
        labels: Tensor | None,
        decoder_input_ids: Tensor | None,
    ) -> Any:
        # An encoder's end token is part of its input.
        kept = () if self._causal else (*self._ends, self._vocabulary.tokenizer.eos_token_id)
        padding = set(self._pads).difference(kept)
        id_rows = rows.unpadded(input_ids, attention_mask, padding)
        self._check_prompts(id_rows)
        if self._causal and labels is not None:
            id_rows = self._without_answers(id_rows, input_ids, attention_mask, labels)
            heads = rows.padded(id_rows, self._pad, left=True)
            attention_mask = None
        else:
            heads = input_ids.tolist()
        prompts = self._prompts(id_rows)
        if not self._causal:
            heads = [list(prompt.prefix) for prompt in prompts]
        if decoder_input_ids is not None and not self._is_start(decoder_input_ids, heads):
            self._beyond_strategies.append("decoder_input_ids")
        # Transformers counts the start tokens that it forces as new ones.
        given_start = 1 if decoder_input_ids is None else decoder_input_ids.shape[-1]
        width = len(heads[0]) if self._causal else given_start
        limit = self._settings.max_new_tokens(width)
        if self._beyond_strategies:
            inputs = constrained_search.inputs(prompts, heads, attention_mask, self._pad, input_ids)
            if decoder_input_ids is not None:
                inputs["decoder_input_ids"] = decoder_input_ids
            return self._by_transformers(prompts, inputs | {"max_new_tokens": limit})
        answers = self._answers(prompts, max(limit - (len(heads[0]) - width), 1), given_start)
        written = [
            [*head, *answer][: width + limit]
            for head, of_row in zip(heads, answers, strict=True)
            for answer in of_row
        ]
        if (forced := self._settings["forced_eos_token_id"]) is not None:
            for row in written:
                row[width + limit - 1 :] = [rows.as_list(forced)[0]] * (len(row) == width + limit)
        return self._output(torch.tensor(rows.padded(written, self._pad), device=input_ids.device))

    def _check_prompts(self, id_rows: Sequence[list[int]]) -> None:
        if not id_rows:
            raise ValueError("input_ids has no rows.")
        for row, ids in enumerate(id_rows):
            if not ids or min(ids) < 0 or max(ids) >= self._runtime.vocabulary_size:
                raise ValueError(f"Row {row} of input_ids is empty, or not the model's tokens.")

    def _without_answers(
        self, id_rows: list[list[int]], input_ids: Tensor, mask: Tensor | None, labels: Tensor
    ) -> list[list[int]]:
        aligned = mask is not None and labels.shape == input_ids.shape
        marks = rows.unpadded(labels, mask, set()) if aligned else [[]] * len(id_rows)
        pairs = zip(id_rows, marks, strict=True)
        return [rows.without_answer(*pair, self._frames) for pair in pairs]

    def _prompts(self, id_rows: Sequence[list[int]]) -> list[Prompt]:
        frames, given = self._frames, self._extras.texts
        if given is None:
            must_match = self._extras.constraint != "none"
            given = rows.texts_in(id_rows, frames, self._vocabulary, must_match=must_match)
        texts = checked_texts(given)
        if len(texts) != len(id_rows):
            raise ValueError(f"Got {len(texts)} texts for {len(id_rows)} rows of input_ids.")
        grammars = (self._grammar.reordered(frames.order(ids)) for ids in id_rows)
        return [
            Prompt.of(text, grammar, ids, self._start(ids))
            for text, grammar, ids in zip(texts, grammars, id_rows, strict=True)
        ]

    def _start(self, ids: Sequence[int]) -> list[int]:
        conventions, settings = self._conventions, self._settings
        if self._causal:
            return []
        start = settings["decoder_start_token_id"]
        conventions = replace(
            conventions,
            start_token=conventions.start_token if start is None else start,
            forced_token=settings["forced_bos_token_id"],
        )
        prompter, constrained = self._grammar.prompter, self._extras.constraint != "none"
        return prompter.answer_start(conventions, self._language(ids), constrained=constrained)

    def _language(self, ids: Sequence[int]) -> str | None:
        """mBART's: the one that is given, or named as a start token, or else the prompt's own."""
        names = {token: name for name, token in self._grammar.prompter.languages.items()}
        starts = (
            self._settings[name] for name in ("forced_bos_token_id", "decoder_start_token_id")
        )
        named = (names[token] for token in (*starts, *ids) if token in names)
        return self._extras.language or next(named, None)

    def _is_start(self, given: Tensor, heads: Sequence[list[int]]) -> bool:
        return not self._causal and given.tolist() == [head[: given.shape[-1]] for head in heads]

    def _by_transformers(self, prompts: Sequence[Prompt], given: dict[str, Any]) -> Any:
        extras = self._extras
        if extras.strategy is not None or extras.min_confidence:
            ours = "min_confidence" if extras.strategy is None else "strategy"
            raise ValueError(f"Give either {ours} or {self._beyond_strategies[0]}, not both.")
        constraint = Options(extras.constraint).constraint  # which checks its name
        arguments = constrained_search.options(self._settings, prompts, constraint, self._ends)
        arguments |= given | {"max_length": None, "pad_token_id": self._pad}
        return drop_in.generate(self._runtime, None, arguments, seed=self._seed, strict=False)

    def _answers(
        self, prompts: Sequence[Prompt], limit: int, given_start: int
    ) -> list[list[list[int]]]:
        """For each prompt, its `num_return_sequences` answers."""
        options = Options(
            self._extras.constraint, self._seed, BATCH_SIZE, limit, self._max_cache_tokens
        )
        count, grammar = self._settings.num_return_sequences, self._grammar
        asked = [prompt for prompt in prompts if not grammar.is_blank(prompt.text)]
        predictions = iter(self._predictions(asked, options, count, given_start))
        [nothing] = grammar.prompter.answers([[]])
        return [
            [nothing] * count
            if grammar.is_blank(prompt.text)
            else [self._tokens(prompt, next(predictions)) for _ in range(count)]
            for prompt in prompts
        ]

    def _predictions(
        self, prompts: Sequence[Prompt], options: Options, count: int, given_start: int
    ) -> list[Prediction]:
        strategy, runtime = self._strategy, self._runtime
        if isinstance(strategy, Beam) and count <= strategy.width:
            forces_end = self._settings["forced_eos_token_id"] is not None
            beams = BestBeams(strategy, count, given_start, forces_end)
            return list(itertools.chain(*runtime.run(beams, options, lambda _: prompts)))
        if strategy.needs.sampler:
            copies = defaultdict[str, Iterator[int]](itertools.count)
            repeated = (prompt for prompt in prompts for _ in range(count))
            prompts = [prompt._replace(copy=next(copies[prompt.text])) for prompt in repeated]
        elif count > 1:
            raise ValueError(f"num_return_sequences={count} needs sampling, or as many beams.")
        return runtime.run(strategy, options, lambda order: [self._in(order, p) for p in prompts])

    def _in(self, order: Order | None, prompt: Prompt) -> Prompt:
        """The caller's prompt and start tokens, with the prompt's markers in that order."""
        if order is None:
            return prompt
        ids = self._frames.reordered(prompt.source or prompt.prefix, tuple(order))
        start = prompt.prefix if prompt.source else ()
        return Prompt.of(prompt.text, self._grammar.reordered(order), ids, start)

    def _tokens(self, prompt: Prompt, prediction: Prediction) -> list[int]:
        """The tokens as written, unless a vote, a filter or a halt gave other tuples than they."""
        tokens = list(prediction.token_ids)
        tuples = prediction.confident(self._extras.min_confidence).tuples
        if self._keeps_order:
            written = read_answer(prompt.grammar, prompt.text, tokens, self._extras.constraint)
            same = list(map(tuple_key, written.tuples)) == list(map(tuple_key, tuples))
            if same and written.truncated == prediction.truncated:
                return tokens
        return prompt.grammar.prompter.answers([tuples], prediction.reasoning)[0]

    def _output(self, sequences: Tensor) -> Any:
        if not self._settings["return_dict_in_generate"]:
            return sequences
        search = "Beam" if isinstance(self._strategy, Beam) else ""
        kind = "DecoderOnly" if self._causal else "EncoderDecoder"
        return getattr(generation, f"Generate{search}{kind}Output")(sequences=sequences)
