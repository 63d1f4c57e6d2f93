from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from absa_engine import backends
from absa_engine.kernels import Edges, OutputWeights

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="no Triton on this platform")
# The interpreter computes in NumPy, which warns about the infinities that the kernel expects.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["torch", pytest.param("triton", marks=needs_triton)])
def select(request):
    version = import_module(f"absa_engine.kernels.{request.param}_select")

    def run(logits, allowed, k, whole_row=False):
        edges = None
        if allowed:
            offsets = torch.tensor(np.cumsum([0, *map(len, allowed)]), device=DEVICE)
            columns = torch.tensor(np.concatenate(allowed), device=DEVICE)
            edges = Edges(offsets, columns, max(map(len, allowed)))
        return [part.cpu() for part in version.select(logits.to(DEVICE), edges, k, whole_row)]

    return run


def check(select, logits, allowed, k, whole_row=False):
    before = logits.clone()
    columns, log_probs, entropy = select(logits, allowed, k, whole_row)
    assert torch.equal(logits, before)
    assert log_probs.dtype == entropy.dtype == torch.float32
    for index, row in enumerate(logits.double()):
        own = torch.tensor(allowed[index]) if allowed else torch.arange(len(row))
        ranked = row[own].log_softmax(0).sort(descending=True, stable=True)
        count = min(k, int(ranked.values.isfinite().sum()))
        assert columns[index].tolist() == own[ranked.indices[:count]].tolist() + [-1] * (k - count)
        expected = ranked.values[:count].tolist() + [-np.inf] * (k - count)
        assert log_probs[index].tolist() == pytest.approx(expected, abs=1e-4)
        terms = torch.special.entr((row if whole_row else row[own]).softmax(0))
        assert entropy[index].item() == pytest.approx(terms.sum().item(), abs=2e-4)


@pytest.mark.parametrize("width", [32_128, 128_256, 250_112])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_matches_float64(select, width, dtype):
    random = np.random.default_rng(width)
    logits = torch.tensor(random.normal(-20, 4, (3, width))).to(dtype)
    allowed = [np.sort(random.choice(width, count, replace=False)) for count in (1, 3, 5003)]
    check(select, logits, allowed, k=5)
    check(select, logits[:2], allowed[1:], k=2, whole_row=True)
    check(select, logits[:1], None, k=3)


@pytest.mark.parametrize("k", [1, 2, 7])
def test_lowest_column_wins_ties_across_blocks(select, k):
    logits = torch.zeros(2, 9000)
    logits[1, [8999, 4100, 17]] = 3.0
    check(select, logits, None, k)
    check(select, logits, [np.arange(5, 9000, 3), np.arange(17, 9000)], k)


def test_best_logit_is_ignored_when_not_allowed(select):
    logits = torch.tensor([[1.0, 900.0, 2.0, torch.nan]])
    columns, _, entropy = select(logits, [np.array([0, 2])], 3)
    assert columns.tolist() == [[2, 0, -1]]
    assert entropy.item() == pytest.approx(0.5822, abs=1e-4)


def test_impossible_tokens_and_huge_logits(select):
    logits = torch.full((2, 5000), -torch.inf)
    logits[0, [4500, 4999]] = torch.tensor([-3e4, -3e4 + 1])
    logits[1, [0, 4097]] = torch.tensor([1e4, 1e4 + 2])
    check(select, logits, None, k=3)
    check(select, logits, [np.arange(5000)] * 2, k=3, whole_row=True)


def test_strided_logits(select):
    logits = torch.randn(67, 6, generator=torch.Generator().manual_seed(0)).T[::2]
    check(select, logits, None, k=4)
    check(select, logits, [np.array([0, 66])] * 3, k=1)
    check(select, logits[0].expand(2, -1), [np.arange(60), np.arange(60, 67)], k=3)


@pytest.mark.parametrize("whole_row", [False, True])
@pytest.mark.parametrize("bad", [[-np.inf, -np.inf], [np.nan, 1.0], [1.0, np.inf], [np.nan] * 2])
def test_broken_logits_give_nan_entropy(select, bad, whole_row):
    logits = torch.tensor([[5.0, *bad], [0.0, 1.0, 1.0]])
    _, _, entropy = select(logits, [np.array([1, 2])] * 2, 2, whole_row)
    assert entropy.isnan().tolist() == [True, False]


@pytest.mark.parametrize("kind", ["Backend", pytest.param("TritonBackend", marks=needs_triton)])
@pytest.mark.parametrize(("width", "has_bias"), [(6, True), (576, False)])
def test_the_allowed_rows_of_an_output_layer(kind, width, has_bias):
    torch.manual_seed(width)
    hidden, weight = torch.randn(3, width), torch.randn(300, width) / width**0.5
    bias = torch.randn(300) * has_bias
    allowed = [np.array([7]), np.arange(1, 279, 2), np.arange(290, 299)]
    offsets, columns = torch.tensor([0, 1, 140, 149]), torch.tensor(np.concatenate(allowed))
    edges = Edges(offsets.to(DEVICE), columns.to(DEVICE), 139)
    output = OutputWeights(weight.to(DEVICE), bias.to(DEVICE) if has_bias else None)
    backend = getattr(backends, kind)(torch.device(DEVICE), "live")
    logits, top = backend.select_allowed(hidden.to(DEVICE), output, edges, 3)
    exact = hidden.double() @ weight.double().T + bias
    torch.testing.assert_close(logits.cpu(), exact[edges.rows().cpu(), columns].float())
    check(lambda *_: [part.cpu() for part in top], exact, allowed, 3)
