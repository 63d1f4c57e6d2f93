"""The whole engine on the Triton kernels. Nothing here is downloaded.

With a GPU, forwards run in CUDA graphs. Without one, fewer cases run, in Triton's interpreter.
"""

import gc
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from itertools import product

import pytest
import torch

from absa_engine import Beam, Consensus, Engine, Greedy, Hybrid, SelfConsistency, backends
from absa_engine.backends import linear
from absa_engine.backends.cuda import graphs
from absa_engine.cli.main import main
from absa_engine.core.runner import Runner
from absa_engine.models.checkpoint import Checkpoint
from absa_engine.models.transformer import Transformer
from tests import reference
from tests.builders import (
    CATEGORIES,
    FAMILIES,
    TEXTS,
    inputs_for,
    small_model,
    tokenizer,
    with_lora,
)
from tests.sequences import Sequences

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
slow_without_gpu = (lambda test: test) if HAS_GPU else pytest.mark.full
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
ROLLING_BACK = Hybrid("quadruple", threshold=0.0, temperature=3.0)
SOME_TEXTS, LENGTH = (TEXTS, 40) if HAS_GPU else (TEXTS[1::3], 6)


def engine_on(model):
    settings = {"template": "gas", "task": "acos", "categories": CATEGORIES}
    return Engine(model, tokenizer("byte-fallback"), graphs=True, **settings)


def frozen(model):
    (engine := engine_on(model)).runtime.freeze()
    return engine


def answers(engine, texts=SOME_TEXTS, **options):
    found = engine.extract(texts, max_new_tokens=LENGTH, split=False, **options)
    return [one.token_ids for one in found]


def answers_in_torch(model, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backends, "backend_class", lambda device: backends.CpuBackend)
        return answers(engine_on(deepcopy(model).cpu()), **options)


def last_logits(model, prompts, endings):
    """After each prompt and its ending, which go through the cache in two steps."""
    sequences = Sequences(model, "frozen", graphs=True)
    assert isinstance(sequences.model.backend, backends.TritonBackend)
    return sequences.feed(dict(zip(sequences.start(*prompts), endings, strict=True))).cpu()


def runner_of(engine):
    return engine.runtime.loop.weights._runner


def graphs_of(engine):
    return dict(runner_of(engine).model.backend.graphs.captured)


PROMPTS = [list(range(50, 50 + length)) for length in (2, 35, 9)]
ENDINGS = [list(range(300, 300 + length)) for length in (1, 3, 18)]


def exact_logits(model):
    pairs = zip(PROMPTS, ENDINGS, strict=True)
    return torch.stack([reference.next_logits(model, *pair) for pair in pairs]).float()


@pytest.mark.parametrize("family", FAMILIES if HAS_GPU else ["flan-t5", "bart", "mistral", "qwen3"])
def test_logits_match_hugging_face(family, triton_device):
    exact = exact_logits(model := small_model(family))
    found = last_logits(model.to(triton_device), PROMPTS, ENDINGS)
    torch.testing.assert_close(found, exact, atol=2e-4, rtol=1e-4)


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("family", ["flan-t5", "bart", "llama", "qwen3"])
def test_half_precision_is_as_close_to_fp32_as_hugging_face(family, dtype):
    exact = exact_logits(model := small_model(family))
    theirs = (exact_logits(model.to(dtype)) - exact).abs().mean()
    assert (last_logits(model.cuda(), PROMPTS, ENDINGS) - exact).abs().mean() < 1.5 * theirs


STRATEGIES = [Greedy(), ROLLING_BACK, Beam(3), SelfConsistency(3), Consensus()]
EVERY_CASE = list(product(["t5", "bart", "llama", "gpt2"], STRATEGIES, ["spans", "tokens", "none"]))
FEW_CASES = [("t5", ROLLING_BACK, "spans"), ("llama", Beam(2), "none")]


@slow_without_gpu
@pytest.mark.parametrize(
    ("family", "strategy", "constraint"), EVERY_CASE if HAS_GPU else FEW_CASES, ids=str
)
def test_answers_are_those_of_torch_on_the_cpu(family, strategy, constraint, triton_device):
    model, options = small_model(family), {"strategy": strategy, "constraint": constraint}
    expected = answers_in_torch(model, **options)
    assert answers(frozen(model.to(triton_device)), **options) == expected


@slow_without_gpu
@pytest.mark.parametrize("options", [{}, {"num_beams": 3}], ids=str)
@pytest.mark.parametrize("family", ["t5", "bart", "llama", "mistral"])
def test_unconstrained_equals_model_generate(family, options, triton_device):
    engine = engine_on(model := with_lora(small_model(family)).to(triton_device).eval())
    engine.tokenizer = deepcopy(engine.tokenizer)
    engine.tokenizer.pad_token = "<unk>"
    inputs = {name: ids.to(triton_device) for name, ids in inputs_for(engine, TEXTS[:3]).items()}
    options = inputs | options | {"max_new_tokens": LENGTH // 2, "pad_token_id": 0}
    found = engine.generate(**options, texts=TEXTS[:3], constraint="none")
    assert torch.equal(found, model.generate(**options))


def test_graphs_outlast_a_cache_that_moves(triton_device):
    engine = frozen(small_model("llama").to(triton_device))
    runner, first = runner_of(engine), answers(engine, TEXTS[1:2])
    captured, old = graphs_of(engine), list(runner.cache.layers)
    with torch.inference_mode():
        runner.cache.resize(5000)
        for layer in old:
            layer.fill_(torch.nan)
    assert answers(engine, TEXTS[1:2]) == first
    assert graphs_of(engine) == captured != {}
    assert all(layer.isnan().all() for layer in old)


def test_a_step_with_long_slot_tables_runs_without_a_graph(triton_device, monkeypatch):
    monkeypatch.setattr(graphs, "_INPUT_ROOM", 200)
    expected = answers_in_torch(model := small_model("llama"))
    assert answers(engine := frozen(model.to(triton_device))) == expected
    assert not graphs_of(engine)


def scale_in_place(model):
    for weight in model.parameters():
        weight.data *= torch.rand_like(weight) + 0.5


def replace_weights(model):
    for weight in model.parameters():
        weight.data = weight.data.flip(0)


def scale_adapters(model):
    for layer in filter(linear.is_plain_lora, model.modules()):
        layer.scale_layer(3.0)


def disable_adapters(model):
    model.base_model.disable_adapter_layers()


@slow_without_gpu
@pytest.mark.parametrize("family", ["t5", "bart", "llama"] if HAS_GPU else ["t5"])
def test_a_live_model_is_read_as_it_is_now(family, triton_device):
    engine = engine_on(model := with_lora(small_model(family)).to(triton_device))
    options = {"texts": SOME_TEXTS[-3:] if HAS_GPU else TEXTS[1:2], "constraint": "none"}
    with torch.inference_mode():  # as Lightning validates
        before = answers(engine, **options)
    first = runner_of(engine)
    for change in (scale_in_place, replace_weights, scale_adapters, disable_adapters):
        change(model)
        assert before != (before := answers(engine, **options))
        assert before == answers_in_torch(model, **options)
        runner = runner_of(engine)
        assert (runner is first) == (change is scale_in_place)
        assert bool(graphs_of(engine)) == (change is not disable_adapters)
        assert runner.cache.capacity == 1


@slow_without_gpu
def test_training_goes_on_after_a_call(triton_device):
    engine = engine_on(model := with_lora(small_model("t5")).to(triton_device).train())
    model.enable_input_require_grads()
    optimiser, ids = torch.optim.SGD(model.parameters(), 0.1), torch.arange(9)[None]
    ids = ids.to(triton_device)
    for _ in range(2):
        with torch.autocast(triton_device.type, torch.float16):
            assert answers(engine) == answers_in_torch(model)
        model(input_ids=ids, labels=ids).loss.backward()
        optimiser.step()


@pytest.mark.parametrize("family", ["flan-t5", "bart", "qwen3"])
def test_live_weights_follow_a_bfloat16_autocast(family, monkeypatch):
    if not HAS_GPU:  # Triton's interpreter has no bfloat16
        monkeypatch.setattr(backends, "backend_class", lambda device: backends.CudaBackend)
    exact = exact_logits(model := with_lora(small_model(family)).eval())
    with torch.autocast("cpu", torch.bfloat16):
        theirs = (exact_logits(model) - exact).abs().mean()
    model = model.to(device := "cuda" if HAS_GPU else "cpu")
    with torch.autocast(device, torch.bfloat16):
        sequences = Sequences(model, graphs=True)
    with sequences.model.backend.active():
        found = sequences.feed(dict(zip(sequences.start(*PROMPTS), ENDINGS, strict=True))).cpu()
    assert sequences.cache.layers[0].dtype == found.dtype == torch.bfloat16
    assert (found - exact).abs().mean() < 1.5 * theirs


@needs_gpu
@pytest.mark.parametrize("family", ["t5", "llama"])
def test_the_host_waits_only_to_read_a_steps_results(family, monkeypatch):
    def without_waiting(method):
        def run(*given):
            torch.cuda.set_sync_debug_mode("error")
            try:
                return method(*given)
            finally:
                torch.cuda.set_sync_debug_mode("default")

        return run

    engine = frozen(small_model(family).cuda())
    expected = answers(engine, strategy=ROLLING_BACK)
    for kind, name in [(Transformer, "encode"), (Transformer, "forward"), (Runner, "_choose")]:
        monkeypatch.setattr(kind, name, without_waiting(getattr(kind, name)))
    assert answers(engine, strategy=ROLLING_BACK) == expected


@needs_gpu
def test_calls_from_several_threads():
    expected, engine = answers_in_torch(model := small_model("t5")), frozen(model.cuda())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda text: answers(engine, [text])[0], TEXTS)) == expected


@needs_gpu
def test_out_of_memory_loses_no_answer(monkeypatch):
    expected, step = answers_in_torch(model := small_model("llama")), Runner.step

    def cramped(runner, lanes, *rest):
        step(runner, lanes, *rest)
        if sum(map(len, lanes.values())) > 2:
            torch.empty(1 << 45, device="cuda")

    monkeypatch.setattr(Runner, "step", cramped)
    assert answers(frozen(model.cuda())) == expected


@needs_gpu
def test_a_gpu_without_triton(monkeypatch):
    expected = answers_in_torch(model := small_model("t5"), strategy=ROLLING_BACK)
    monkeypatch.setattr(backends, "backend_class", lambda device: backends.CudaBackend)
    assert answers(frozen(model.cuda()), strategy=ROLLING_BACK) == expected


def bytes_held():
    tensors = (one for one in gc.get_objects() if type(one) in (torch.Tensor, torch.nn.Parameter))
    storages = (tensor.untyped_storage() for tensor in tensors if tensor.layout == torch.strided)
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def test_loading_keeps_the_checkpoints_dtype_and_each_weight_once(tmp_path, triton_device):
    sizes = {"hidden_size": 256, "intermediate_size": 688, "num_hidden_layers": 12}
    small_model("llama", **sizes).half().save_pretrained(tmp_path)
    tokenizer("byte-fallback").save_pretrained(tmp_path)
    model = Checkpoint(tmp_path).load_model(triton_device)
    assert (model.dtype, model.device.type) == (torch.float16, triton_device.type)
    gc.collect()
    before, engine = bytes_held(), frozen(model)
    assert bytes_held() - before - runner_of(engine).model.backend.graphs._input.nbytes < 10_000


@needs_gpu
@pytest.mark.parametrize("quantize", [None, "nf4"])
def test_loading_peaks_near_the_size_of_the_weights(tmp_path, quantize):
    if quantize:
        pytest.importorskip("bitsandbytes")
    sizes = {"hidden_size": 1024, "intermediate_size": 2752, "num_hidden_layers": 16}
    small_model("llama", **sizes).bfloat16().save_pretrained(tmp_path)
    tokenizer("byte-fallback").save_pretrained(tmp_path)
    stored = (tmp_path / "model.safetensors").stat().st_size
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    Engine.from_pretrained(tmp_path, template="gas", task="e2e", quantize=quantize)
    assert torch.cuda.max_memory_allocated() - before < (0.6 if quantize else 1.2) * stored


@needs_gpu
def test_the_check_command():
    assert main(["check", "--graphs"]) == 0
