"""A model of a real shape with random weights, made to answer as a trained one does.

A script that knows the gold answers is decoded first, on the CPU, and each step's choices are kept.
The timed engine then computes every step in full, and is handed those choices in place of its own.
So it drafts, misses and rolls back as it would on a trained model.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import gpu_peers
import torch
from workload import Contender, Workload

from absa_engine import Engine, Example, Prediction, SentimentTuple, get_template
from absa_engine.backends import Backend, backend_class
from absa_engine.benchmarking import made_up
from absa_engine.benchmarking.scripted import ScriptedModel
from absa_engine.grammar.reader import read_answer

_T5 = {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
_MT5 = {"d_model": 1024, "d_kv": 64, "d_ff": 2816, "num_layers": 24, "num_heads": 16}
_TINY = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "vocab_size": 3000}
_TINY |= {"num_hidden_layers": 1, "num_decoder_layers": 1}
# The model type, the template, and where the shape differs from the type's default.
SHAPES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "t5-base": ("t5", "mvp", _T5 | {"num_decoder_layers": 12}),
    "mt5-large": ("mt5", "mvp", _MT5 | {"num_decoder_layers": 24}),
    "llama-2-7b": ("llama", "tree", {}),
}
_TOKENIZER_SIZE = 1800  # nearly every word is one token, so few can be guessed from the one before
_LONGEST_MATCH = 6
# Of the gold tuples, by template. These give about the rollbacks of a trained T5 and SmolLM2.
_DOUBTED_SHARES = {"mvp": 0.45, "tree": 0.7}


class RandomWorkload(Workload):
    def __init__(self, shape: str, device: torch.device, texts: int, tiny: bool) -> None:
        kind, name, sizes = SHAPES[shape]
        template, examples = get_template(name, "acos"), made_up.examples(texts)
        model = made_up.model(kind, device, torch.bfloat16, **_TINY if tiny else sizes)
        settings = {"template": template, "categories": list(made_up.CATEGORIES)}
        tokenizer = made_up.tokenizer(examples, template, _TOKENIZER_SIZE)
        super().__init__(model, tokenizer, settings, examples)
        answers = self.grammar.prompter.answers
        self.answers = dict(zip(self.gold, answers(one.tuples for one in examples), strict=True))
        rivals = answers(_doubted(one, _DOUBTED_SHARES[name]) for one in examples)
        prompts = map(tuple, self.prompts(list(self.gold)))
        self._scripts = dict(
            zip(prompts, zip(self.answers.values(), rivals, strict=True), strict=True)
        )
        self._prompt_lengths = sorted(set(map(len, self._scripts)))

    def with_engine(self, engine: Engine, texts: Sequence[str], **options: Any) -> Contender:
        kind, choices = backend_class(self.model.device), list[Any]()
        scripted, backend = self.engine(), Backend(torch.device("cpu"), "frozen")
        backend.costs, download = kind.costs, backend.download_all

        def keep(tensors: Sequence[torch.Tensor]) -> Any:
            choices.append(download(tensors))
            return choices[-1]

        vars(backend)["download_all"] = keep
        scripted.runtime.loop = ScriptedModel(self._logits, backend).in_a_loop()
        super().with_engine(scripted, texts, **options)()
        run, real_download = super().with_engine(engine, texts, **options), kind.download_all

        def replay() -> list[Prediction]:
            recorded = iter(choices)

            def swapped(backend: Backend, tensors: Sequence[torch.Tensor]) -> Any:
                real_download(backend, tensors)
                return next(recorded)

            with patch.object(kind, "download_all", swapped):
                return run()

        return replay

    def generate_batch(self, texts: Sequence[str], limit: int, **options: Any) -> list[list[int]]:
        rows = [torch.tensor(self.answers[text]) for text in texts]
        steps = torch.nn.utils.rnn.pad_sequence(rows).to(self.model.device)
        wanted = iter(steps[..., None])
        dictate = [lambda _, scores: scores.scatter(1, next(wanted), 1e30)]
        return super().generate_batch(texts, len(steps), logits_processor=dictate, **options)

    def other_peers(self, texts: Sequence[str]) -> dict[str, Contender]:
        """Those that are installed. Each writes as many tokens as the gold answers have."""
        lengths = [len(self.answers[text]) for text in texts]

        def timed(write: gpu_peers.Write) -> Contender:
            def run() -> list[Prediction]:
                if (written := write(self.prompts(texts), lengths)) != lengths:
                    raise RuntimeError(f"A peer wrote {sum(written)} of {sum(lengths)} tokens.")
                return [read_answer(self.grammar, text, self.answers[text]) for text in texts]

            return run

        loaders = {"ctranslate2": gpu_peers.ctranslate2, "vllm": gpu_peers.vllm}
        loaded = {
            name: load(self.model, self.tokenizer)
            for name, load in loaders.items()
            if find_spec(name)
        }
        return {name: timed(write) for name, write in loaded.items() if write}

    def _logits(self, source: list[int], read: list[int]) -> torch.Tensor:
        """Each token of the gold answer, and of its rival, by how well what precedes it matches."""
        if source:
            prompt, answer = tuple(source), read[1:]
        else:
            heads = (tuple(read[:length]) for length in self._prompt_lengths)
            prompt = next(head for head in heads if head in self._scripts)
            answer = read[len(prompt) :]
        logits = [0.0] * _TOKENIZER_SIZE
        for handicap, script in zip((0.0, 0.1), self._scripts[prompt], strict=True):
            for position, token in enumerate(script):
                nearness = 1 / (1 + abs(position - len(answer)) / 4)
                score = 10 * (1 + _match(script, position, answer) + nearness) - handicap
                logits[token] = max(logits[token], score)
        return torch.tensor(logits)


def _match(script: Sequence[int], position: int, answer: Sequence[int]) -> int:
    """How many of the answer's last tokens stand before that position of the script."""
    most = min(_LONGEST_MATCH, position, len(answer))
    length = next((n for n in range(most) if script[position - 1 - n] != answer[-1 - n]), most)
    return _LONGEST_MATCH if length == position == len(answer) else length


def _doubted(example: Example, share: float) -> list[SentimentTuple]:
    """The tuples with some aspects and categories changed, which the script finds as likely."""
    draw, words = random.Random(example.text), " ".join(example.text.split()[-5:-2])
    return [
        replace(one, aspect=words, category=draw.choice(list(made_up.CATEGORIES)))
        if draw.random() < share
        else one
        for one in example.tuples
    ]
