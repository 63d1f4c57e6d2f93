"""Real tokenizers and tiny random models."""

import json
from functools import cache

import peft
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
FAMILIES = ["t5", "flan-t5", "mt5", "bart", "mbart", "llama", "mistral", "qwen2", "qwen3"]
GENERIC = ["gpt2", "pegasus"]
CATEGORIES = ["FOOD#QUALITY", "FOOD#STYLE_OPTIONS", "SERVICE#GENERAL"]
SMALL_VOCABULARY = 600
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
    if name == "small":
        (small := _byte_fallback_tokenizer()).pad_token = "<unk>"
        return small
    if name.startswith("mbart"):
        pieces = json.loads(tokenizer("t5").backend_tokenizer.to_str())["model"]["vocab"][3:32000]
        vocab = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")] + list(
            map(tuple, pieces)
        )
        kind = transformers.MBart50Tokenizer if name == "mbart-50" else transformers.MBartTokenizer
        return kind(vocab=vocab)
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


def _tiny_settings(family):
    if family in ("t5", "flan-t5", "mt5"):
        settings = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_heads": 4, "vocab_size": 32128}
        settings |= {"num_layers": 3, "num_decoder_layers": 2, "decoder_start_token_id": 0}
        if family != "t5":
            settings |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
        return settings | {"relative_attention_max_distance": 20}
    if family in ("bart", "mbart", "pegasus"):
        settings = {"d_model": 32, "vocab_size": 50265, "init_std": 0.3, "eos_token_id": 2}
        for side, heads in {"encoder": 2, "decoder": 4}.items():
            settings |= {
                f"{side}_layers": 2,
                f"{side}_ffn_dim": 48,
                f"{side}_attention_heads": heads,
            }
        return settings | {"decoder_start_token_id": 2, "scale_embedding": family == "mbart"}
    settings = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    settings |= {"vocab_size": 49152, "eos_token_id": 2, "initializer_range": 0.3}
    if family == "mistral":
        settings["sliding_window"] = 12
    if family in ("gemma3_text", "t5gemma"):
        settings |= {"head_dim": 8, "sliding_window": 12, "tie_word_embeddings": False}
        settings |= {"layer_types": ["sliding_attention", "full_attention"]}
    return settings | (
        {} if family == "gpt2" else {"intermediate_size": 48, "num_key_value_heads": 2}
    )


def tiny_model(family, **changes):
    torch.manual_seed(0)
    kind = family.removeprefix("flan-")
    settings = _tiny_settings(family) | changes
    if family == "t5gemma":
        settings = {"encoder": settings, "decoder": dict(settings), **changes}
    config = transformers.AutoConfig.for_model(kind, **settings)
    if config.is_encoder_decoder:
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
        # Tied to the embedding, a random output layer would only repeat its input.
        head = model.get_output_embeddings()
        head.weight = torch.nn.Parameter(torch.randn_like(head.weight))
        getattr(model, "final_logits_bias", torch.empty(0)).normal_()
    else:
        model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "norm" in name:
                weight.uniform_(0.5, 1.5)
            elif "bias" in name:
                weight.normal_()
    return model.eval()


def small_model(family, **changes):
    """With a small vocabulary, whose tokenizer needs no download. Its tests are the quickest."""
    return tiny_model(family, vocab_size=SMALL_VOCABULARY, eos_token_id=2, **changes)


def engine_for(model, **settings):
    causal = not model.config.is_encoder_decoder
    defaults = {"template": "tree" if causal else "mvp", "task": "acos", "categories": CATEGORIES}
    by_type = {"t5": "t5", "mt5": "t5", "mbart": "mbart-50"}
    kind = "smollm2" if causal else by_type.get(model.config.model_type, "bart")
    if model.config.vocab_size == SMALL_VOCABULARY:
        kind, defaults["template"] = "small", "gas"
    return Engine(model, tokenizer(kind), **defaults | settings)


def prompts_and_start(engine, texts, constraint="spans", language="en"):
    prompter, conventions = engine.runtime.grammar.prompter, engine.runtime.conventions
    start = prompter.answer_start(conventions, language, constrained=constraint != "none")
    return prompter.prompts(texts, conventions, language), start


def inputs_for(engine, texts, side=None):
    """As a user's script would tokenise them."""
    side = side or ("left" if engine.runtime.conventions.start_token is None else "right")
    prompts = [engine.config.template.prompt_for(text) for text in texts]
    return dict(engine.tokenizer(prompts, padding=True, padding_side=side, return_tensors="pt"))


def with_lora(model, name="default"):
    """With adapters that already change its answers."""
    kind = "SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM"
    config = peft.LoraConfig(task_type=kind, target_modules="all-linear", init_lora_weights=False)
    config.lora_dropout = 0.1
    return peft.get_peft_model(model, config, name)
