import gc
import subprocess
import sys
from copy import deepcopy

import pytest
import torch

from absa_engine import Sample
from absa_engine.backends.cache import KVCache
from absa_engine.training.recipes import Recipe
from absa_engine.training.trainable import load_trainable
from tests.builders import TEXTS, engine_for, inputs_for, tiny_model, with_lora


def decoded(engine):
    found = engine.extract(TEXTS[:3], max_new_tokens=24)
    return [(one.token_ids, [t.confidence for t in one.tuples]) for one in found]


def loss_of(model, engine):
    inputs = inputs_for(engine, TEXTS[:1])
    return model(**inputs, labels=inputs["input_ids"]).loss


def step(model, engine, **options):
    loss_of(model, engine).backward()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    torch.optim.AdamW(trained, lr=0.1, **options).step()


def write_through_data(model, engine):
    for weight in model.parameters():
        weight.data.add_(torch.randn_like(weight), alpha=0.2)


def load_other(model, engine, **options):
    state = {name: value + torch.randn_like(value) for name, value in model.state_dict().items()}
    model.load_state_dict(state, **options)


CHANGES = {
    "step": step,
    "fused step": lambda *both: step(*both, fused=True),
    "data": write_through_data,
    "load_state_dict": load_other,
    "assigned state": lambda *both: load_other(*both, assign=True),
}


@pytest.mark.parametrize("family", ["t5", "bart", "llama"])
@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_after_a_change_it_equals_a_fresh_engine(family, lora, change):
    model = with_lora(tiny_model(family)) if lora else tiny_model(family)
    before = decoded(engine := engine_for(model))
    CHANGES[change](model, engine)
    assert before != decoded(engine) == decoded(engine_for(deepcopy(model)))


def test_follows_adapter_switches():
    bare = decoded(engine_for(tiny_model("llama")))
    first = decoded(engine := engine_for(model := with_lora(tiny_model("llama"))))
    model.add_adapter("other", deepcopy(model.peft_config["default"]))
    model.set_adapter("other")
    assert decoded(engine) not in (first, bare)
    with model.disable_adapter():
        assert [ids for ids, _ in decoded(engine)] == [ids for ids, _ in bare]
    model.set_adapter("default")
    assert decoded(engine) == first


@pytest.mark.parametrize("family", ["t5", "llama", "gpt2"])
def test_autocast_checkpointing_and_compilation_change_no_answer(family):
    expected = decoded(engine := engine_for(model := with_lora(tiny_model(family))))
    model.train().gradient_checkpointing_enable()
    model.enable_input_require_grads()
    with torch.autocast("cpu"):
        assert decoded(engine) == expected
    assert decoded(engine_for(torch.compile(model))) == expected


@pytest.mark.parametrize("method", ["lora", "qlora"])
def test_weights_mode_and_random_state_are_untouched(method, base):
    if method == "qlora":
        pytest.importorskip("bitsandbytes")
    model, _ = load_trainable(Recipe(base("llama"), method=method), torch.device("cpu"))
    step(model.train(), engine := engine_for(model))

    def state():
        weights = {
            name: value.tolist() for name, value in model.named_parameters() if "layers" in name
        }
        return weights, [one.training for one in model.modules()], torch.get_rng_state().tolist()

    before = state()
    engine.extract(TEXTS[:2], strategy=Sample(), max_new_tokens=9)
    engine.generate(**inputs_for(engine, TEXTS[:2]), do_sample=True, max_new_tokens=9)
    assert state() == before


def test_a_call_gives_its_memory_back_at_once():
    def held():
        return sum(type(one) in (KVCache, torch.Tensor) for one in gc.get_objects())

    decoded(engine := engine_for(with_lora(tiny_model("t5"))))
    gc.collect()
    gc.disable()
    try:
        before = held()
        engine.generate(**inputs_for(engine, TEXTS), max_new_tokens=20)
        assert held() == before
    finally:
        gc.enable()


def test_zero3_weights_are_left_to_the_models_own_forward(tmp_path):
    expected, calls = decoded(engine := engine_for(model := tiny_model("llama"))), []
    model.lm_head.weight.ds_id = 0  # how DeepSpeed marks a weight that it has partitioned
    model.lm_head.register_forward_pre_hook(lambda *_: calls.append("gather"))
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        assert [ids for ids, _ in decoded(engine)] == [ids for ids, _ in expected]
    finally:
        torch.distributed.destroy_process_group()
    assert calls


@pytest.mark.full
def test_two_gloo_processes(base, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    script = ["-m", "tests.training.two_processes", base("t5"), str(tmp_path)]
    done = subprocess.run([*launch, *local, *script], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    assert (tmp_path / "model" / "absa_engine.json").exists()
