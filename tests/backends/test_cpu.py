from types import SimpleNamespace

import peft
import pytest
import torch

from absa_engine import Hybrid, backends
from absa_engine.backends.cpu import sparse
from absa_engine.kernels import Edges
from absa_engine.models.layers import output_layer
from tests.builders import TEXTS, engine_for, tiny_model
from tests.models.test_forward import logits_of
from tests.sequences import backend


@pytest.mark.parametrize("share", [0.0, 0.01, 0.1, 0.5])
@pytest.mark.parametrize(("rows", "width"), [(1, 64), (9, 256), (5, 21)])
@torch.no_grad()
def test_product_after_a_relu_equals_the_layer(share, rows, width):
    torch.manual_seed(0)
    layer = torch.nn.Linear(width, 33, bias=False)
    x = torch.rand(rows, width) * (torch.rand(rows, width) < share)
    x[1::4] = 0
    torch.testing.assert_close(backend("frozen").linear(layer, after="relu")(x), layer(x))


def test_few_activations_take_no_gemm_and_keep_a_nan():
    x, weight = torch.zeros(3, 16), torch.arange(32.0).view(16, 2)
    x[0, 15], x[2, 0] = 2, torch.nan
    expected = torch.tensor([[60, 62], [0, 0], [torch.nan, torch.nan]])
    torch.testing.assert_close(sparse.product(weight, None, x), expected, equal_nan=True)


@torch.no_grad()
@pytest.mark.parametrize(
    ("dtype", "own_bias"), [(torch.float32, False), (torch.float32, True), (torch.bfloat16, False)]
)
def test_logits_on_edges_equal_the_whole_layer(dtype, own_bias):
    torch.manual_seed(0)
    layer = torch.nn.Linear(24, 50, bias=own_bias, dtype=dtype)
    hidden, bias = torch.randn(3, 24, dtype=dtype), torch.randn(50, dtype=dtype)
    edges = Edges(torch.tensor([0, 3, 4, 6]), torch.tensor([3, 8, 49, 49, 8, 20]), 3)
    expected = (layer(hidden) + bias)[[0, 0, 0, 1, 2, 2], edges.columns]
    whole, weights = output_layer(backend(), layer, bias)
    torch.testing.assert_close(whole(hidden)[edges.rows(), edges.columns], expected)
    assert (weights is None) == own_bias
    if weights:
        torch.testing.assert_close(backend().select_allowed(hidden, weights, edges, 1)[0], expected)


@pytest.mark.parametrize("has_avx2_only", [False, True])
@pytest.mark.parametrize("shape", [(8, 100), (70, 90)])
@pytest.mark.parametrize("tokens", [1, 5, 48])
@torch.no_grad()
def test_live_layers_of_any_shape_on_any_processor(shape, tokens, has_avx2_only, monkeypatch):
    monkeypatch.setattr("absa_engine.backends.cpu.backend._HAS_AVX2_ONLY", has_avx2_only)
    layers = torch.nn.Sequential(torch.nn.Linear(*shape), torch.nn.Linear(shape[0], 7, bias=False))
    lora = peft.LoraConfig(r=4, target_modules=["1"], init_lora_weights=False)
    peft.inject_adapter_in_model(lora, layers)
    x = torch.randn(shape[0], tokens).T
    expected = torch.cat([layer(x) for layer in layers], dim=1)
    torch.testing.assert_close(backend().linear(*layers)(x), expected)
    wide = torch.nn.Linear(70, 20_000)
    logits = output_layer(backend(), wide).logits(x := torch.randn(tokens, 70))
    torch.testing.assert_close(logits, wide(x))
    assert logits.is_contiguous()


def without_mkldnn(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    for library in ("mkldnn", "onednn"):
        monkeypatch.setattr(torch.ops, library, SimpleNamespace(), raising=False)


def without_private_operators(monkeypatch):
    for library in ("mkldnn", "onednn"):
        monkeypatch.setattr(torch.ops, library, SimpleNamespace(), raising=False)
    monkeypatch.delattr(torch.cpu, "_is_vnni_supported")


@pytest.mark.parametrize("remove", [without_mkldnn, without_private_operators])
@pytest.mark.parametrize("weights", ["live", "frozen", "int8"])
@pytest.mark.parametrize("family", ["t5", "llama"])
def test_plain_torch_serves_where_onednn_is_missing(family, weights, remove, monkeypatch):
    exact = logits_of(model := tiny_model(family))
    remove(monkeypatch)
    error = (logits_of(model, weights) - exact).std() / exact.std()
    assert 1e-3 < error < 0.15 if weights == "int8" else error < 1e-4


@pytest.mark.parametrize("family", ["t5", "bart", "llama"])
def test_the_plain_back_end_gives_the_cpus_answers(family, monkeypatch):
    def answers():
        engine = engine_for(tiny_model(family))
        found = engine.extract(TEXTS, strategy=Hybrid(threshold=0.0), max_new_tokens=24)
        return [prediction.token_ids for prediction in found]

    expected = answers()
    monkeypatch.setattr(backends, "backend_class", lambda device: backends.Backend)
    assert answers() == expected
