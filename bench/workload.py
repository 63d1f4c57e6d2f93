"""A model with labelled sentences, and the engine and `model.generate` as contenders on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from statistics import fmean
from typing import Any

import peft
import torch

from absa_engine import Engine, Example, Prediction
from absa_engine.benchmarking.peers import generate_plainly
from absa_engine.data import read_dataset
from absa_engine.grammar.config import CONFIG_NAME, Config
from absa_engine.grammar.reader import read_answer
from absa_engine.models.checkpoint import Checkpoint

Contender = Callable[[], list[Prediction]]
_BATCH_SIZE = 512
_MAX_NEW_TOKENS = 256
_CHECKED_TEXTS, _CHECKED_TOKENS, _LARGEST_GAP = 4, 12, 0.2


class Workload:
    def __init__(
        self, model: Any, tokenizer: Any, settings: Mapping[str, Any], examples: Sequence[Example]
    ) -> None:
        self.model, self.tokenizer, self._settings = model, tokenizer, settings
        self.gold = {example.text: example for example in examples}
        runtime = Engine(model, tokenizer, **settings).runtime
        self.grammar, self._conventions = runtime.grammar, runtime.conventions

    @staticmethod
    def load(folder: str, data_set: str, device: torch.device, texts: int) -> "Workload":
        checkpoint = Checkpoint(folder)
        model, config = checkpoint.load_model(device, "bfloat16"), checkpoint.file(CONFIG_NAME)
        examples = read_dataset(data_set)[:texts]
        return Workload(model, checkpoint.tokenizer, vars(Config.load(config)), examples)

    @contextmanager
    def with_lora(self) -> Iterator[None]:
        """As a trainer holds it: unmerged, and in fp32. It starts at zero, so no answer changes."""
        config = peft.LoraConfig(r=16, target_modules="all-linear")
        adapted = peft.get_peft_model(self.model, config).eval()
        yield
        adapted.unload()

    def engine(self, *, live: bool = True, graphs: bool = False) -> Engine:
        engine = Engine(self.model, self.tokenizer, graphs=graphs, **self._settings)
        if not live:
            engine.runtime.freeze()
        return engine

    def with_engine(
        self, engine: Engine, texts: Sequence[str], *, call_size: int = _BATCH_SIZE, **options: Any
    ) -> Contender:
        options |= {"split": False, "batch_size": call_size, "max_new_tokens": _MAX_NEW_TOKENS}

        def run() -> list[Prediction]:
            engine.forget_answers()
            return list(
                chain(*(engine.extract(call, **options) for call in _calls(texts, call_size)))
            )

        return run

    def other_peers(self, texts: Sequence[str]) -> dict[str, Contender]:
        return {}

    def with_generate(
        self, texts: Sequence[str], *, call_size: int = _BATCH_SIZE, **options: Any
    ) -> Contender:
        """On batches of similar length. With a static cache, transformers compiles the step."""
        lengths = dict(zip(texts, map(len, self.prompts(texts)), strict=True))
        calls = _calls(sorted(texts, key=lengths.__getitem__), call_size)

        def read(call: Sequence[str]) -> list[Prediction]:
            answers = zip(call, self.generate_batch(call, _MAX_NEW_TOKENS, **options), strict=True)
            return [read_answer(self.grammar, text, ids) for text, ids in answers]

        return lambda: list(chain(*map(read, calls)))

    def generate_batch(self, texts: Sequence[str], limit: int, **options: Any) -> list[list[int]]:
        start = self.grammar.prompter.answer_start(self._conventions, None, constrained=False)
        prompts, vocabulary = self.prompts(texts), self.grammar.vocabulary
        return generate_plainly(
            self.model, prompts, start, vocabulary, len(texts), limit, **options
        )

    @torch.no_grad()
    def checked(self, engine: Engine) -> Engine:
        """With nothing forced, the engine must write what the model's own forward ranks best.

        Rounding swaps near-ties, so the measure is how far its tokens' logits are from the best,
        in standard deviations of their rows. A wrong forward is 2 to 4 of those away.
        """
        start = self.grammar.prompter.answer_start(self._conventions, None, constrained=False)
        options: Any = {"constraint": "none", "split": False, "max_new_tokens": _CHECKED_TOKENS}
        texts, gaps = list(self.gold)[:_CHECKED_TEXTS], []
        for prompt, found in zip(
            self.prompts(texts), engine.extract(texts, **options), strict=True
        ):
            answer = list(found.token_ids)
            rows = {"input_ids": prompt, "decoder_input_ids": start + answer}
            rows = rows if start else {"input_ids": prompt + answer}
            inputs = {
                name: torch.tensor([ids], device=self.model.device) for name, ids in rows.items()
            }
            logits = self.model(**inputs, use_cache=False).logits[0, -len(answer) - 1 : -1].float()
            gaps += ((logits.amax(1) - logits[range(len(answer)), answer]) / logits.std(1)).tolist()
        if not fmean(gaps) < _LARGEST_GAP:
            raise RuntimeError(f"The engine's tokens are {fmean(gaps):.2f} from the model's best.")
        return engine

    def prompts(self, texts: Sequence[str]) -> list[list[int]]:
        return self.grammar.prompter.prompts(texts, self._conventions)


def _calls(texts: Sequence[str], size: int) -> list[Sequence[str]]:
    return [texts[first : first + size] for first in range(0, len(texts), size)]
