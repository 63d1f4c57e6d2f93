import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when a kernel is defined
if "PYTEST_XDIST_WORKER" in os.environ:  # each has one core, and so has each command that it runs
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--assets", type=Path, help="a folder with data/ and checkpoints/, for -m full"
    )


@pytest.fixture
def triton_device(monkeypatch):
    """A GPU, or else the CPU with Triton's interpreter."""
    from absa_engine import backends

    pytest.importorskip("triton")
    if torch.cuda.is_available():
        return torch.device("cuda")
    monkeypatch.setattr(backends, "backend_class", lambda device: backends.TritonBackend)
    return torch.device("cpu")


@pytest.fixture
def lane_counts(monkeypatch):
    """How many lanes each step had."""
    from absa_engine.core.runner import Runner

    counts, step = [], Runner.step

    def counted(runner, lanes, *rest):
        counts.append(sum(map(len, lanes.values())))
        step(runner, lanes, *rest)

    monkeypatch.setattr(Runner, "step", counted)
    return counts


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    from tests.builders import engine_for, tiny_model  # after Triton has been set up

    folder = tmp_path_factory.mktemp("model")
    engine = engine_for(model := tiny_model("t5"), template="gas", task="e2e")
    model.save_pretrained(folder)
    engine.tokenizer.save_pretrained(folder)
    engine.config.save(folder / "absa_engine.json")
    return folder


@pytest.fixture(scope="module")
def ray_cluster():
    """Of our own, on this machine."""
    ray = pytest.importorskip("ray")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    settings = {"include_dashboard": False, "object_store_memory": 200_000_000}
    ray.init("local", num_cpus=2, num_gpus=0, _node_ip_address="127.0.0.1", **settings)
    yield
    ray.shutdown()


@pytest.fixture(scope="session")
def assets(request):
    folder = request.config.getoption("--assets")
    if not folder or not (folder / "data").is_dir():
        pytest.fail("These checks need --assets=FOLDER, holding data/ and checkpoints/.")
    return folder
