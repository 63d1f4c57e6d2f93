"""A model of a real shape with random weights, and made-up reviews with their answers."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from absa_engine import Engine, Example, Prediction, SentimentTuple, Template, get_template
from absa_engine.decoding.lane import Lane
from absa_engine.decoding.strategy import Decoding, Needs, Request
from absa_engine.models import linear
from absa_engine.profiling.contenders import generate_plainly
from absa_engine.schema import POLARITIES

_MT5 = {"d_model": 1024, "d_kv": 64, "d_ff": 2816, "num_layers": 24, "num_heads": 16}
_TINY = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32, "vocab_size": 3000}
# The model type, the template, and where the shape differs from the type's default.
SHAPES: dict[str, tuple[str, str, dict[str, Any]]] = {
    "llama-2-7b": ("llama", "tree", {}),
    "mt5-large": ("mt5", "mvp", _MT5 | {"num_decoder_layers": 24}),
}
CATEGORIES = [
    f"{a} {b}" for a in ("food", "drinks", "service") for b in ("quality", "prices", "general")
]


def made_up_examples(count: int) -> list[Example]:
    """About 15 words and 1.6 tuples a sentence, as in Restaurant-ACOS."""
    draw = random.Random(0)
    words = ["".join(draw.choices("aeioulmnrstb", k=draw.randint(2, 7))) for _ in range(600)]
    examples = []
    for tuples in draw.choices([1, 2, 3, 5], [62, 24, 11, 3], k=count):
        own = draw.sample(words, draw.randint(4, 14) + 4 * tuples)
        labels = [
            SentimentTuple(
                " ".join(own[4 * n : 4 * n + draw.choice([1, 1, 2])]),
                draw.choice(CATEGORIES),
                own[4 * n + 3],
                draw.choice(POLARITIES),
            )
            for n in range(tuples)
        ]
        examples.append(Example(" ".join(own) + " .", labels))
    return examples


def trained_tokenizer(examples: Sequence[Example], template: Template) -> Any:
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1200,
        special_tokens=["<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    corpus = (template.prompt_for(one.text) + template.target_for(one.tuples) for one in examples)
    backend.train_from_iterator(corpus, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>"
    )


@dataclass(frozen=True)
class Dictated:
    """Waits for every choice as Greedy does, and then writes the given token."""

    answers: Mapping[str, Sequence[int]]
    needs = Needs()

    def answer_slots(self, prompt_length: int, limit: int) -> int:
        return limit

    def decode(self, request: Request, lane: Lane) -> Decoding[Prediction]:
        while not lane.stopped:
            while lane.choice is None:
                yield [lane]
            lane.write(self.answers[request.text][lane.position], 0.0)
        return request.finish(lane)


class Workload:
    def __init__(self, shape: str, device: torch.device, tiny: bool) -> None:
        kind, name, sizes = SHAPES[shape]
        template, examples = get_template(name, "acos"), made_up_examples(4 if tiny else 100)
        tokens = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": None}
        config = transformers.AutoConfig.for_model(kind, **tokens, **_TINY if tiny else sizes)
        auto = transformers.AutoModelForCausalLM
        if config.is_encoder_decoder:
            auto = transformers.AutoModelForSeq2SeqLM
        with device:
            self._model = auto.from_config(config, dtype=torch.bfloat16).eval()
        tokenizer = trained_tokenizer(examples, template)
        self._engine = Engine(self._model, tokenizer, template=template, categories=CATEGORIES)
        self._grammar = self._engine.runtime.grammar
        # In the order in which `generate_plainly` batches them.
        examples.sort(key=lambda one: len(self._prompts([one.text])[0]))
        self._texts = [example.text for example in examples]
        self.answers = self._grammar.prompter.answers(example.tuples for example in examples)

    def with_engine(self, *, graphs: bool) -> Callable[[], list[list[int]]]:
        self._engine.runtime.freeze(linear.frozen, graphs=graphs)
        strategy = Dictated(dict(zip(self._texts, self.answers, strict=True)))
        return lambda: [
            list(one.token_ids) for one in self._engine.extract(self._texts, strategy=strategy)
        ]

    def with_generate(self, *, compiled: bool) -> Callable[[], list[list[int]]]:
        """In one batch. Transformers compiles the step when it has a static cache on a GPU."""
        rows = list(map(torch.tensor, self.answers))
        wanted = torch.nn.utils.rnn.pad_sequence(rows).to(self._model.device)
        start = [0] if self._model.config.is_encoder_decoder else []
        options = {"cache_implementation": "static"} if compiled else {}

        def run() -> list[list[int]]:
            steps = iter(wanted)
            return generate_plainly(
                self._model,
                self._prompts(self._texts),
                start,
                self._grammar.vocabulary,
                len(rows),
                len(wanted),
                logits_processor=[lambda _, scores: scores.scatter(1, next(steps)[:, None], 1e30)],
                **options,
            )

        return run

    def _prompts(self, texts: Sequence[str]) -> list[list[int]]:
        return self._grammar.prompter.prompts(texts, self._engine.runtime.conventions)
