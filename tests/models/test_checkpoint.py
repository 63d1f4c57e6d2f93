import json
import shutil
from itertools import product
from pathlib import Path, PureWindowsPath

import peft
import pytest
import torch
from huggingface_hub import constants, hf_hub_download

from absa_engine import Engine
from absa_engine.models import checkpoint
from absa_engine.models.checkpoint import Checkpoint, stored_tokenizer
from absa_engine.models.wrappers import PEFT_METHODS
from tests.builders import CATEGORIES, TEXTS, engine_for, tiny_model, tokenizer
from tests.models.test_own_forward import SLOWER, generated

SETTINGS = {"template": "mvp", "task": "acos", "categories": CATEGORIES, "device": "cpu"}
LAYERS = {"target_modules": ["q_proj", "v_proj", "down_proj"]}
TIED_LAYERS = [["embed_tokens"], ["lm_head"], ["embed_tokens", "lm_head"]]
ADAPTERS = {
    "LORA": peft.LoraConfig(**LAYERS),
    "bias": peft.LoraConfig(lora_bias=True, **LAYERS),
    "ADALORA": peft.AdaLoraConfig(total_step=9, **LAYERS),
    "IA3": peft.IA3Config(feedforward_modules=["down_proj"], **LAYERS),
    "LOHA": peft.LoHaConfig(**LAYERS),
    "LOKR": peft.LoKrConfig(**LAYERS),
    "OFT": peft.OFTConfig(oft_block_size=8, **LAYERS),
    "VERA": peft.VeraConfig(r=8, **LAYERS),
    "TRAINABLE_TOKENS": peft.TrainableTokensConfig(token_indices=list(range(300))),
    "LN_TUNING": peft.LNTuningConfig(),
    "FOURIERFT": peft.FourierFTConfig(n_frequency=50, **LAYERS),
}


def saved_adapter(model, config, folder):
    """With weights that already change its answers."""
    model.save_pretrained(folder / "base")
    tokenizer("t5" if model.config.is_encoder_decoder else "smollm2").save_pretrained(
        folder / "base"
    )
    base = Checkpoint(folder / "base").load_model("cpu")
    adapted = peft.get_peft_model(base, config).eval()
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data.add_(torch.randn_like(weight), alpha=0.2)
    adapted.save_pretrained(folder / "adapter", save_embedding_layers=False)
    return adapted


@pytest.mark.filterwarnings(f"ignore:.*{SLOWER}")
@pytest.mark.parametrize("method", [*PEFT_METHODS, "bias", "LN_TUNING", "FOURIERFT"])
def test_every_peft_method_equals_peft_live_and_loaded(method, tmp_path):
    model = tiny_model("llama", tie_word_embeddings=method == "TRAINABLE_TOKENS")
    adapted = saved_adapter(model, ADAPTERS[method], tmp_path)
    live, expected = generated(adapted, engine_for(adapted, template="mvp"))
    loaded, _ = generated(adapted, Engine.from_pretrained(tmp_path / "adapter", **SETTINGS))
    assert live == loaded == expected != generated(model, engine_for(model, template="mvp"))[1]


@pytest.mark.filterwarnings("ignore:.*tie")
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *product(["llama", "t5"], [{"target_modules": layers} for layers in TIED_LAYERS]),
        ("llama", {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
    ],
    ids=str,
)
def test_an_adapter_on_tied_weights_changes_its_own_end_only(family, settings, tmp_path):
    model = tiny_model(family, tie_word_embeddings=True)
    model.lm_head.weight = model.get_input_embeddings().weight
    adapted = saved_adapter(model, peft.LoraConfig(**settings), tmp_path)
    inputs = {"input_ids": torch.tensor([[5, 6, 7]])}
    inputs |= {"decoder_input_ids": torch.tensor([[0, 9]])} if family == "t5" else {}
    merged = Checkpoint(tmp_path / "adapter").load_model("cpu")
    torch.testing.assert_close(merged(**inputs).logits, adapted(**inputs).logits, atol=1e-3, rtol=0)


def test_an_adapters_base_is_loaded_at_its_revision(tmp_path, monkeypatch):
    adapted = saved_adapter(tiny_model("llama"), ADAPTERS["LORA"], tmp_path)
    repository, pinned, main = tmp_path / "hub/models--owner--base", "a" * 40, "b" * 40
    shutil.copytree(tmp_path / "base", repository / "snapshots" / pinned)
    tiny_model("llama", hidden_size=16).save_pretrained(repository / "snapshots" / main)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(main)
    settings = json.loads((path := tmp_path / "adapter/adapter_config.json").read_text())
    settings |= {"base_model_name_or_path": "owner/base", "revision": pinned}
    path.write_text(json.dumps(settings))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    ours, theirs = generated(adapted, Engine.from_pretrained(tmp_path / "adapter", **SETTINGS))
    assert ours == theirs


def test_the_default_models_base_is_pinned():
    assert len(Checkpoint(None)._base().revision) == 40


def test_a_hub_id_keeps_its_slash_on_windows(monkeypatch):
    monkeypatch.setattr(checkpoint, "Path", PureWindowsPath)
    for name in ("google-t5/t5-small", PureWindowsPath("google-t5/t5-small")):
        assert Checkpoint(name).name == "google-t5/t5-small"


def test_a_folder_as_mvp_saves_it(tmp_path):
    model = tiny_model("t5")
    model.config.architectures = ["MyT5ForConditionalGeneration"]
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    shutil.copy(hf_hub_download("google-t5/t5-small", "spiece.model"), tmp_path)
    loaded = Engine.from_pretrained(tmp_path, **SETTINGS)
    assert loaded.tokenizer(TEXTS).input_ids == tokenizer("t5")(TEXTS).input_ids
    ours, theirs = generated(model, loaded)
    assert ours == theirs


@pytest.mark.parametrize("kind", ["MBartTokenizer", "MBart50Tokenizer"])
def test_a_folder_with_only_sentencepiece_bpe(kind, tmp_path):
    pieces = Path(hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"))
    tiny_model("mbart", vocab_size=250_100).save_pretrained(tmp_path)
    shutil.copy(pieces, tmp_path)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": kind}))
    loaded = Engine.from_pretrained(tmp_path, **SETTINGS)
    written = [
        one(TEXTS, add_special_tokens=False) for one in (loaded.tokenizer, tokenizer("xlm-r"))
    ]
    assert written[0].input_ids == written[1].input_ids
    assert loaded.extract("Bon.", language="fr", max_new_tokens=5)[0].token_ids


@pytest.mark.parametrize("by_trainer", [False, True])
def test_a_trainers_adapter_ends_with_the_token_that_it_was_taught(by_trainer, tmp_path):
    saved_adapter(tiny_model("llama", eos_token_id=0), ADAPTERS["LORA"], tmp_path)
    if by_trainer:
        (tmp_path / "adapter/training_args.bin").touch()
    loaded = Engine.from_pretrained(tmp_path / "adapter", **SETTINGS)
    assert loaded.runtime.grammar.vocabulary.end_tokens == ({0, 2} if by_trainer else {0})


def test_the_tokenizer_beside_a_model_is_found_if_it_is_there_and_whole(tiny_checkpoint, tmp_path):
    model = Checkpoint(tiny_checkpoint).load_model()
    expected = Checkpoint(tiny_checkpoint).tokenizer.encode("a fine meal")
    assert stored_tokenizer(model).encode("a fine meal") == expected
    (tmp_path / "tokenizer.json").write_text("{")
    for model.name_or_path in ("", str(tmp_path), str(tmp_path / "gone")):
        assert stored_tokenizer(model) is None
