"""Real tokenizers and tiny random models."""

import json
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from absa_engine import Engine, SentimentTuple
from absa_engine.grammar.config import Config
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.vocabulary import Vocabulary

TOKENIZERS = {
    "t5": "google-t5/t5-small",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bart": "facebook/bart-base",
    "xlm-r": "FacebookAI/xlm-roberta-base",
}
FAMILIES = ["t5", "flan-t5", "mt5", "llama"]
CATEGORIES = ["FOOD#QUALITY", "FOOD#STYLE_OPTIONS", "SERVICE#GENERAL"]
TEXTS = [
    "The soup was great but the waiter was rude.",
    "Bad.",
    "Loved the (tiramisu), hated the wi-fi.",
    "We waited an hour for a table, and when the noodles came they were cold, bland and dear, "
    "though the owner did say sorry and sent over two glasses of a very decent red wine, which "
    "we drank on the terrace while the sun went down over the harbour and the band played on "
    "and on into the warm summer night.",
    "Sushi was stale",
]


@cache
def tokenizer(name):
    if name == "byte-fallback":
        return _byte_fallback_tokenizer()
    return transformers.AutoTokenizer.from_pretrained(TOKENIZERS[name])


def _byte_fallback_tokenizer():
    """The kind that LLaMA 2 has: SentencePiece BPE that spells unknown characters in bytes."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    trainer = trainers.BpeTrainer(vocab_size=200, show_progress=False)
    backend.train_from_iterator(TEXTS, trainer)
    extra = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces = extra + sorted(backend.get_vocab())
    merges = json.loads(backend.to_str())["model"]["merges"]
    vocab = {piece: token for token, piece in enumerate(pieces)}
    return transformers.LlamaTokenizer(vocab=vocab, merges=list(map(tuple, merges)))


@cache
def vocabulary(name):
    return Vocabulary(tokenizer(name))


def grammar(name, template="mvp", task="acos", categories=CATEGORIES, **settings):
    return Grammar(Config.resolve(template, task, categories, **settings), vocabulary(name))


def answer_tokens(vocabulary, answer):
    return [*vocabulary.encode([answer])[0], vocabulary.tokenizer.eos_token_id]


def quad(aspect, opinion="good", category="FOOD#QUALITY", polarity="positive"):
    return SentimentTuple(aspect, category, opinion, polarity)


def values(tuples):
    return [(one.aspect, one.category, one.opinion, one.polarity) for one in tuples]


def tiny_model(family, **changes):
    torch.manual_seed(0)
    if family == "llama":
        shape = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
        config = transformers.LlamaConfig(
            vocab_size=49152, eos_token_id=2, initializer_range=0.3, **shape | heads | changes
        )
        model = transformers.LlamaForCausalLM(config)
    else:
        settings = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_layers": 3, "num_heads": 4}
        settings |= {"relative_attention_max_distance": 20, "decoder_start_token_id": 0}
        if family != "t5":
            settings |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
        kind = transformers.MT5Config if family == "mt5" else transformers.T5Config
        config = kind(vocab_size=32128, num_decoder_layers=2, **settings | changes)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        # Tied to the embedding, a random output layer would only repeat its input.
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "norm" in name:
                weight.uniform_(0.5, 1.5)
            elif "bias" in name:
                weight.normal_()
    return model.eval()


def engine_for(model, **settings):
    causal = not model.config.is_encoder_decoder
    defaults = {"template": "tree" if causal else "mvp", "task": "acos", "categories": CATEGORIES}
    return Engine(model, tokenizer("smollm2" if causal else "t5"), **defaults | settings)
