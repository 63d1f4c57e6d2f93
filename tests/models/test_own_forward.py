"""Whatever has been done to a model, the engine's tokens are those of `model.generate`."""

import functools
import types
import warnings

import peft
import pytest
import torch
from accelerate import Accelerator, dispatch_model
from accelerate.hooks import AlignDevicesHook, ModelHook, add_hook_to_module
from accelerate.state import AcceleratorState
from transformers.models.llama import modeling_llama
from trl.trainer.utils import add_fused_lm_head

from absa_engine import Beam, Hybrid, SelfConsistency
from absa_engine.models.families import build_backbone
from absa_engine.models.generic import GenericModel
from absa_engine.models.transformer import Transformer
from tests import reference
from tests.builders import TEXTS, engine_for, inputs_for, small_model, tiny_model, with_lora
from tests.scripted import scripted_like
from tests.sequences import backend

SLOWER = "own forward, which is slower"


def generated(model, engine, **options):
    """By the engine and by the model, a row at a time."""
    rows = [inputs_for(engine, [text]) | {"max_new_tokens": 9} | options for text in TEXTS[:3]]
    ours = [engine.generate(**row, constraint="none").tolist() for row in rows]
    return ours, [model.generate(**row).tolist() for row in rows]


def layer(model):
    return model.model.layers[0]


def steer_last_token(module, inputs, output):
    output[:, -1] += 3 * torch.linspace(-1, 1, output.shape[-1])


def patch_forward(module):
    forward = module.forward
    module.forward = functools.wraps(forward)(lambda *a, **k: -forward(*a, **k))


def flip_logits(module, inputs, output):
    output.logits.neg_()


def patch_before_trl(model):
    forward = model.forward

    @functools.wraps(type(model).forward)
    def flipped(self, *arguments, **keywords):
        flip_logits(self, arguments, output := forward(*arguments, **keywords))
        return output

    model.forward = types.MethodType(flipped, model)
    add_fused_lm_head(model)


class Negating(ModelHook):
    def post_forward(self, module, output):
        return -output


CHANGES = {
    "hook": lambda model: layer(model).mlp.register_forward_hook(steer_last_token),
    "hook on a linear layer": lambda m: layer(m).mlp.up_proj.register_forward_hook(
        steer_last_token
    ),
    "hook on the model": lambda model: model.register_forward_hook(flip_logits),
    "pre-hook": lambda model: layer(model).mlp.register_forward_pre_hook(lambda _, x: (-x[0],)),
    "accelerate hook": lambda model: add_hook_to_module(layer(model).mlp, Negating()),
    "patch": lambda model: patch_forward(layer(model).mlp),
    "patch under TRL's": patch_before_trl,
    "another layer": lambda model: setattr(layer(model), "mlp", torch.nn.Identity()),
    "another norm": lambda model: setattr(model.model, "norm", torch.nn.LayerNorm(32)),
    "is_causal": lambda model: setattr(model.config, "is_causal", False),
    "is_causal in a layer": lambda model: setattr(layer(model).self_attn, "is_causal", False),
    "fewer layers": lambda model: setattr(model.config, "num_hidden_layers", 1),
    "sliding_window": lambda model: setattr(model.config, "sliding_window", 4),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_after_the_engine_was_built_is_followed(change):
    engine = engine_for(model := tiny_model("llama"))
    before, _ = generated(model, engine)
    CHANGES[change](model)
    with pytest.warns(UserWarning, match=SLOWER):
        ours, theirs = generated(model, engine)
    assert ours == theirs != before


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [
        (modeling_llama.LlamaMLP, "forward", lambda self, x: -x),
        (modeling_llama, "apply_rotary_pos_emb", lambda query, key, *_: (query, key)),
    ],
)
def test_a_patch_of_the_library_is_followed(owner, name, patch, monkeypatch):
    engine = engine_for(model := tiny_model("llama"))
    before, _ = generated(model, engine)
    monkeypatch.setattr(owner, name, functools.wraps(getattr(owner, name))(patch))
    with pytest.warns(UserWarning, match=SLOWER):
        ours, theirs = generated(model, engine)
    assert ours == theirs != before


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_a_hook_in_an_encoder_is_followed(family):
    engine = engine_for(model := tiny_model(family))
    before, _ = generated(model, engine, num_beams=2)
    model.get_encoder().embed_tokens.register_forward_hook(lambda *call: 9 * call[2].flip(1))
    with pytest.warns(UserWarning, match="encoder.embed_tokens has a forward hook"):
        ours, theirs = generated(model, engine, num_beams=2)
    assert ours == theirs != before


def with_mixed_precision(model):
    AcceleratorState._reset_state(reset_partial_state=True)
    try:
        Accelerator(mixed_precision="bf16", cpu=True).prepare(model)
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize(
    "prepare",
    [
        with_mixed_precision,
        add_fused_lm_head,
        lambda model: add_fused_lm_head(model) or with_mixed_precision(model),
        lambda model: add_hook_to_module(layer(model), AlignDevicesHook("cpu")),
        lambda model: with_lora(model).enable_input_require_grads(),
        lambda model: model(torch.tensor([[5]]), output_hidden_states=True),
        lambda model: model.resize_token_embeddings(49160, mean_resizing=False),
    ],
)
def test_what_trainers_do_keeps_our_forward(prepare):
    prepare(model := tiny_model("llama"))
    assert isinstance(build_backbone(model, backend()), Transformer)


@pytest.mark.parametrize("family", ["gpt2", "pegasus"])
def test_the_generic_forward_reads_each_token_once(family):
    engine, read = engine_for(model := tiny_model(family)), []
    ids = "decoder_input_ids" if family == "pegasus" else "input_ids"
    model.register_forward_pre_hook(lambda *call: read.append(call[2][ids]), with_kwargs=True)
    [found] = engine.extract(TEXTS[:1], max_new_tokens=30)
    assert len(found.token_ids) > 15
    assert [one.shape[1] for one in read[1:]] == [1] * (len(read) - 1)
    assert len(read) <= len(found.token_ids)


@pytest.mark.parametrize("family", ["t5", "llama"])
def test_rollbacks_on_the_generic_forward_equal_ours(family):
    engine = engine_for(model := tiny_model(family))
    options = {"strategy": Hybrid(threshold=0.1), "max_new_tokens": 40}
    expected = engine.extract(TEXTS[:2], **options)
    model.register_forward_hook(lambda *_: None)
    with pytest.warns(UserWarning, match=SLOWER):
        found = engine.extract(TEXTS[:2], **options)
    assert [one.token_ids for one in found] == [one.token_ids for one in expected]
    assert sum(one.rollbacks for one in found) > 0


@pytest.mark.filterwarnings(f"ignore:.*{SLOWER}")
def test_ln_tuning_and_saved_norms_take_the_generic_forward():
    saved_norm = peft.LoraConfig(target_modules=["q_proj"], modules_to_save=["norm"])
    for config in (peft.LNTuningConfig(), saved_norm):
        model = peft.get_peft_model(tiny_model("llama"), config)
        assert isinstance(build_backbone(model, backend()), GenericModel)


def offloaded(family, folder):
    """Its last block lies on disk."""
    model = small_model(family)
    names = [name for name, _ in model.named_parameters(remove_duplicate=False)]
    blocks = {"llama": "model.layers.1", "t5": "decoder.block.1"}[family]
    places = {n.rpartition(".")[0]: "cpu" for n in names if not n.startswith(blocks)}
    return dispatch_model(model, places | {blocks: "disk"}, offload_dir=folder)


OTHER_MODELS = ["gpt2", "gemma3_text", "t5gemma", "bloom", "offloaded llama", "offloaded t5"]


@pytest.fixture(params=OTHER_MODELS)
def other_model(request, tmp_path):
    *is_offloaded, family = request.param.split()
    return offloaded(family, tmp_path) if is_offloaded else small_model(family)


def test_other_models_are_batched_as_model_generate_batches_them(other_model):
    engine, forwards = engine_for(other_model), []
    other_model.get_output_embeddings().register_forward_hook(lambda *c: forwards.append(len(c[2])))
    inputs = inputs_for(engine, TEXTS) | {"max_new_tokens": 20, "pad_token_id": 0}
    with warnings.catch_warnings(action="ignore"):
        found, ours = engine.generate(**inputs, constraint="none"), list(forwards)
    assert torch.equal(found, other_model.generate(**inputs))
    # Without position ids, only prompts of one length can share a batch.
    assert len(ours) <= 20 * (len(TEXTS) if other_model.config.model_type == "bloom" else 1)


def test_other_models_decode_under_a_constraint(other_model):
    engine = engine_for(other_model)
    found = engine.extract(TEXTS, max_new_tokens=25, split=False)
    expected = [reference.greedy(other_model, engine, text, 25, "spans") for text in TEXTS]
    assert [list(one.token_ids) for one in found] == expected


@pytest.mark.parametrize("strategy", [Hybrid(threshold=0.1), Beam(3), SelfConsistency(3)], ids=str)
def test_other_models_roll_back_and_fork_as_if_they_had_no_cache(other_model, strategy):
    engine, options = engine_for(other_model), {"strategy": strategy, "max_new_tokens": 30}
    found = engine.extract(TEXTS[:3], **options)
    scripted = scripted_like(other_model)
    assert [one.token_ids for one in found] == [
        one.token_ids for one in scripted.extract(TEXTS[:3], **options)
    ]
    assert not isinstance(strategy, Hybrid) or any(one.rollbacks for one in found)
