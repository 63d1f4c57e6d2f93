from argparse import Namespace
from pathlib import Path

import pytest
import torch

from absa_engine import Hybrid, read_dataset
from absa_engine.backends import Backend, CpuBackend, CudaBackend
from absa_engine.cli.main import main
from tests.builders import TEXTS
from tests.full.test_checkpoints import load


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "bench")
    return __import__("gpu")


def test_every_stage_of_the_gpu_benchmark_runs_at_a_tiny_size(gpu):
    """Each stage checks its answers before it times them."""
    arguments, cpu = Namespace(tiny=True, rounds=1), torch.device("cpu")
    [kernel], *shapes = (list(gpu.run_stage(one, cpu, arguments)) for one in gpu.STAGES[1:])
    assert kernel["GB/s"] > 0
    assert list(map(len, shapes)) == [14] * 3
    assert min(row["s per 100"] for rows in shapes for row in rows) > 0


@pytest.mark.parametrize("shape", ["t5-base", "llama-2-7b"])
def test_the_gpu_benchmark_refuses_to_time_a_wrong_forward(gpu, shape, monkeypatch):
    monkeypatch.setattr(
        Backend, "rms_norm", lambda *_: lambda x, update=None: x.flip(-1).bfloat16()
    )
    with pytest.raises(RuntimeError, match="from the model's best"):
        next(gpu.run_stage(shape, torch.device("cpu"), Namespace(tiny=True, rounds=1)))


@pytest.mark.full
@pytest.mark.parametrize(
    ("shape", "name"), [("t5-base", "t5-small-acos-mvp"), ("llama-2-7b", "smollm2-acos-tree")]
)
def test_random_weights_draft_about_as_well_as_trained_ones_and_no_better(
    gpu, assets, shape, name, monkeypatch
):
    monkeypatch.setattr(CpuBackend, "costs", CudaBackend.costs)
    trained, _ = load(assets, name)
    texts = [example.text for example in read_dataset(assets / "data/acos/rest16/dev.txt")[:100]]
    workload = gpu.RandomWorkload(shape, torch.device("cpu"), 100, tiny=True)
    for options in ({}, {"constraint": "none"}, {"strategy": Hybrid()}):
        _, real = gpu.counted(gpu.Workload.with_engine(workload, trained, texts, **options))
        engine = workload.engine(live=False)
        _, made_up = gpu.counted(workload.with_engine(engine, list(workload.gold), **options))
        print(f"\n{name} {options}:\n  trained {real}\n  random  {made_up}")
        assert 0.7 < made_up["tokens a step"] / real["tokens a step"] <= 1
        assert 0.7 * real["rollbacks a text"] <= made_up["rollbacks a text"]


def test_check_passes_and_can_fail(capsys, monkeypatch):
    assert main(["check", "--device", "cpu"]) == 0
    assert capsys.readouterr().out.count("right") == 8
    norm = Backend.rms_norm
    monkeypatch.setattr(
        Backend, "rms_norm", lambda self, w, e, factor=1.0: norm(self, w, e, 1.05 * factor)
    )
    assert main(["check", "--device", "cpu"]) == 1
    assert capsys.readouterr().out.count("WRONG") == 6  # BART has no such norm


def test_the_drop_in_benchmark_runs(gpu, tiny_checkpoint, tmp_path, monkeypatch, capsys):
    (texts := tmp_path / "texts.txt").write_text("\n".join(TEXTS[:2]))
    options = ["--model", str(tiny_checkpoint), "--batch-size", "1", "--max-new-tokens", "4"]
    monkeypatch.setattr("sys.argv", ["drop_in.py", str(texts), *options])
    __import__("drop_in").main()
    rows = [line for line in capsys.readouterr().out.splitlines() if "attach(model) " in line]
    assert len(rows) == 5
    assert all("2 of 2" in row for row in rows)
