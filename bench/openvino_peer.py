"""OpenVINO GenAI as a peer, for causal models."""

import os
import subprocess
import sys
from pathlib import Path

from absa_engine.benchmarking.peer_processes import Extract
from absa_engine.benchmarking.peers import Setup, peer
from absa_engine.grammar.prompts import Conventions

FOLDER = "openvino"
_NO_TELEMETRY = {"CI": "true"}
_CACHE_GB = 1


def export(optimum_cli: str, setup: Setup, folder: Path) -> None:
    """From the merged model. The exporter needs an older transformers, so its own environment."""
    weights = "int8" if setup.loading.get("quantize") == "int8" else "fp32"
    settings = f"--task text-generation-with-past --weight-format {weights}"
    command = [optimum_cli, "export", "openvino", "-m", str(folder / "merged"), *settings.split()]
    subprocess.run(
        [*command, str(folder / FOLDER)],
        env=os.environ | _NO_TELEMETRY,
        stdout=sys.stderr,
        check=True,
    )


def load(setup: Setup, folder: Path, conventions: Conventions) -> Extract:
    os.environ.update(_NO_TELEMETRY)
    import numpy as np
    import openvino
    import openvino_genai as genai

    # By default it rounds activations and its cache to fewer bits than the weights have.
    precision = "bf16" if setup.loading.get("dtype") in ("bfloat16", "bf16") else "f32"
    properties: dict[str, object] = {"INFERENCE_PRECISION_HINT": precision}
    properties["KV_CACHE_PRECISION"] = precision
    if setup.loading.get("quantize") != "int8":
        properties["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 0
    scheduler = genai.SchedulerConfig()
    scheduler.cache_size = _CACHE_GB
    scheduler.enable_prefix_caching = False  # or it would remember each sentence from run to run
    pipeline = genai.ContinuousBatchingPipeline(folder / FOLDER, scheduler, "CPU", properties)
    config = genai.GenerationConfig(max_new_tokens=setup.max_new_tokens, num_beams=setup.beams)
    config.stop_token_ids = set(conventions.end_tokens)

    def generate(prompts: list[list[int]], size: int) -> list[list[int]]:
        rows = [openvino.Tensor(np.array([prompt], np.int64)) for prompt in prompts]
        batches = (rows[first : first + size] for first in range(0, len(rows), size))
        results = (pipeline.generate(batch, [config] * len(batch)) for batch in batches)
        return [result.m_generation_ids[0] for batch in results for result in batch]

    return peer(setup.grammar(conventions.end_tokens), generate, conventions)
