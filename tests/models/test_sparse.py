import pytest
import torch

from absa_engine.kernels import Edges
from absa_engine.models import linear, sparse


@pytest.mark.parametrize("share", [0.0, 0.01, 0.1, 0.5])
@pytest.mark.parametrize(("rows", "width"), [(1, 64), (9, 256), (5, 21)])
@torch.no_grad()
def test_product_after_a_relu_equals_the_layer(share, rows, width):
    torch.manual_seed(0)
    layer = torch.nn.Linear(width, 33, bias=False)
    x = torch.rand(rows, width) * (torch.rand(rows, width) < share)
    x[1::4] = 0
    torch.testing.assert_close(linear.frozen(layer, after="relu")(x), layer(x))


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
    torch.testing.assert_close(linear.OutputLayer(layer, bias)(hidden, edges), expected)
