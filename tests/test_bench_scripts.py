from pathlib import Path

import pytest
import torch


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "bench")
    return __import__("gpu")


def test_every_stage_of_the_gpu_benchmark_runs_at_a_tiny_size(gpu):
    """Each stage checks its answers before it times them."""
    [kernel], *seconds = (gpu.run_stage(one, torch.device("cpu"), True) for one in gpu.STAGES[1:])
    assert kernel["GB/s"] > 0
    assert len(seconds) == 8
    assert min(seconds) > 0
