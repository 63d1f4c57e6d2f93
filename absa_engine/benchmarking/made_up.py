"""Reviews, a tokenizer and models that need no download: for checks and timings on any machine."""

import random
from collections.abc import Sequence
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from absa_engine.grammar.templates import Template
from absa_engine.schema import POLARITIES, Example, SentimentTuple

# Each with its share in percent, roughly as in Restaurant-ACOS.
CATEGORIES = {
    **{"food quality": 36, "service general": 19, "restaurant general": 16},
    **{"ambience general": 10, "food style_options": 5, "restaurant prices": 4},
    **{"restaurant miscellaneous": 4, "food prices": 3, "drinks quality": 3},
}
END_TOKEN = 1
_POLARITY_SHARES = (68, 28, 4)
_TUPLE_COUNTS = {1: 62, 2: 24, 3: 11, 5: 3}
_IMPLICIT_SHARE = 0.2


def examples(count: int) -> list[Example]:
    """About 15 words and 1.6 tuples a sentence."""
    draw = random.Random(0)
    words = ["".join(draw.choices("aeioulmnrstb", k=draw.randint(2, 7))) for _ in range(600)]

    def label(near: Sequence[str]) -> SentimentTuple:
        terms = " ".join(near[: draw.choice([1, 1, 2, 3])]), near[3]
        aspect, opinion = (None if draw.random() < _IMPLICIT_SHARE else term for term in terms)
        [category] = draw.choices(list(CATEGORIES), list(CATEGORIES.values()))
        [polarity] = draw.choices(POLARITIES, _POLARITY_SHARES)
        return SentimentTuple(aspect, category, opinion, polarity)

    found = []
    for tuples in draw.choices(list(_TUPLE_COUNTS), list(_TUPLE_COUNTS.values()), k=count):
        sentence = draw.sample(words, draw.randint(4, 14) + 4 * tuples)
        labels = [label(sentence[4 * number :]) for number in range(tuples)]
        found.append(Example(" ".join(sentence) + " .", labels))
    return found


def tokenizer(corpus: Sequence[Example], template: Template, size: int) -> Any:
    """Token 0 pads, and the next is END_TOKEN."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = (template.prompt_for(one.text) + template.target_for(one.tuples) for one in corpus)
    backend.train_from_iterator(texts, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", eos_token="</s>"
    )


def model(kind: str, device: torch.device, dtype: torch.dtype, **sizes: Any) -> Any:
    """Of one of transformers' model types, with random weights."""
    tokens = {"pad_token_id": 0, "eos_token_id": END_TOKEN, "bos_token_id": None}
    config = transformers.AutoConfig.for_model(kind, **tokens, **sizes)
    auto = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder:
        auto = transformers.AutoModelForSeq2SeqLM
        config.update({"decoder_start_token_id": 0, "forced_eos_token_id": None})
    with device:
        built = auto.from_config(config, dtype=dtype).eval()
    # Tied to the embedding, a random output layer would only repeat its input.
    built.lm_head.weight = torch.nn.Parameter(0.02 * torch.randn_like(built.lm_head.weight))
    return built
