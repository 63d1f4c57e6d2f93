"""Each kernel against float64, on odd sizes."""

from collections import namedtuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from absa_engine.backends.batch import Runs
from absa_engine.backends.cuda import tiles
from absa_engine.kernels import Heads, Rotation

attention = pytest.importorskip("absa_engine.kernels.triton_attention")
layers = pytest.importorskip("absa_engine.kernels.triton_layers")

# The interpreter computes in NumPy, which has no bfloat16 and warns about infinities.
DTYPES = [torch.float32, torch.float16, *[torch.bfloat16] * torch.cuda.is_available()]
pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("dtype", DTYPES, ids=str),
]


@pytest.fixture
def randn(triton_device, dtype):
    generator = torch.Generator().manual_seed(0)
    return lambda *shape: torch.randn(shape, generator=generator).to(triton_device, dtype)


Run = namedtuple("Run", "length slots source")


def packed_runs(runs):
    lengths, tables, sources = zip(*runs, strict=True)
    positions = np.concatenate([np.arange(len(run.slots))[-run.length :] for run in runs])
    counts = [np.array(list(map(len, part))) for part in (tables, sources)]
    slots = np.concatenate(tables), np.concatenate(sources)
    return Runs(0 * positions, positions, 0 * positions, np.array(lengths), *counts, None, *slots)


def assert_close(found, exact, dtype):
    tolerance = 1e-5 if dtype == torch.float32 else 2 * torch.finfo(dtype).eps
    torch.testing.assert_close(found.double(), exact, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("heads", "kind"),
    [
        (Heads(3, 3, 6, 1.0), "bias"),
        (Heads(4, 2, 64, 0.125), "window"),
        (Heads(2, 1, 128, 0.1), "plain"),
        (Heads(2, 2, 80, 0.1), "cross"),
    ],
)
def test_attention_through_slot_tables(heads, kind, randn, dtype):
    pool = randn(400, 2 * heads.key, heads.dim)
    pool[0] = torch.nan  # no run has this slot
    slots = iter((torch.randperm(399, generator=torch.Generator().manual_seed(0)) + 1).tolist())

    def table(length):
        return [next(slots) for _ in range(length)]

    sizes = [(1, 1, 3), (3, 150, 65), (33, 33, 1), (16, 70, 20)]
    runs = [Run(length, table(keys), table(source)) for length, keys, source in sizes]
    packed = torch.from_numpy(tiles.pack(packed_runs(runs), 57)).to(pool.device)
    batch = tiles.as_batch(packed, 57, packed_runs(runs))
    queries, bias = randn(57, heads.query + 1, heads.dim), None
    if kind == "bias":
        bias = randn(21, heads.query)
    if kind == "window":
        bias = torch.tensor([-torch.inf] + [0.0] * 20, device=pool.device)[:, None]
    address = torch.tensor([pool.data_ptr()], device=pool.device)
    [plan] = (batch.cross_attention if kind == "cross" else batch.self_attention).args
    found = attention.attend(queries, address, plan, heads, bias)[:53]
    assert torch.equal(found, attention.attend(queries, pool, plan, heads, bias)[:53])

    rows = iter(zip(queries.double(), found, strict=False))
    for run in runs:
        for position in range(len(run.slots) - run.length, len(run.slots)):
            seen = run.source if kind == "cross" else run.slots[: position + 1]
            both = pool[list(seen)].double().repeat_interleave(heads.query // heads.key, dim=1)
            (keys, values), (query, row) = both.chunk(2, dim=1), next(rows)
            scores = (keys * query[:-1]).sum(-1) * heads.scale
            if bias is not None:
                scores += bias[(torch.arange(len(seen)) - position).clamp(-10, 10) + 10]
            assert_close(row, (scores.softmax(0)[..., None] * values).sum(0).flatten(), dtype)


@pytest.mark.parametrize(("queries", "dim", "rotates"), [(0, 6, 0), (3, 10, 1), (36, 128, 1)])
def test_store_rotates_and_writes_its_slots_alone(queries, dim, rotates, randn, dtype):
    rows, pool, angles = randn(3, queries + 6, dim), randn(9, 6, dim), randn(3, dim // 2).float()
    expected_pool, exact = pool.double(), rows.double()
    if rotates:
        turned = torch.complex(*exact[:, :-3].chunk(2, -1)) * (1j * angles.double()).exp()[:, None]
        exact[:, :-3] = torch.cat([turned.real, turned.imag], -1)
    slots = torch.tensor([7, 2, 4], dtype=torch.int32, device=rows.device)
    expected_pool[slots] = exact[:, queries:]
    attention.store(rows, pool, slots, 3, Rotation(angles.cos(), angles.sin()) if rotates else None)
    assert_close(pool, expected_pool, dtype)
    assert_close(rows[:, :queries], exact[:, :queries], dtype)


@pytest.mark.parametrize("width", [6, 768, 4096])
def test_norms_add_to_the_stream(width, randn, dtype):
    stream, update = 3 * randn(3, width).float() + 1, randn(3, width)
    weight, bias, added = randn(width), randn(width), stream + update
    rms = F.rms_norm(added.double(), [width], weight.double(), 0.1)
    assert_close(layers.norm(weight, None, 0.1, 0.5, stream, update), 0.5 * rms, dtype)
    assert torch.equal(stream, added)
    centred = F.layer_norm(added.double(), [width], weight.double(), bias.double(), 0.1)
    assert_close(layers.norm(weight, bias, 0.1, 1.0, stream), centred, dtype)


def test_gates(randn, dtype):
    both = randn(3, 2 * 1031)
    both[0, :2] = torch.tensor([-200.0, 200.0])
    first, second = both.double().chunk(2, -1)
    assert_close(layers.gate(both, gelu=False), F.silu(first) * second, dtype)
    assert_close(layers.gate(both, gelu=True), F.gelu(first, approximate="tanh") * second, dtype)
