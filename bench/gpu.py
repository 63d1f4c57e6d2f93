"""The GPU tests and benchmarks. Nothing is downloaded, and each stage runs in its own process.

The models have random weights and a tokenizer that is trained on the spot. Both engines compute
their logits as usual, and are then made to write the same answers, of the length of real ones.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from random_workload import SHAPES, Workload

from absa_engine.kernels import Edges, select

ROOT = Path(__file__).parents[1]
TESTS = ("tests/kernels", "tests/decoding/test_graph_runner.py")
CONTENDERS = ("engine", "engine-graphs", "generate", "generate-compiled")
STAGES = ("tests", "kernel", *(f"{shape}:{name}" for shape in SHAPES for name in CONTENDERS))
STAGE_SECONDS = 470
ALLOWED, TOP = 200, 2


def median_seconds(
    work: Callable[[], object], device: torch.device, runs: int, calls: int = 1
) -> float:
    """After two runs, in which kernels compile, the cache grows and graphs are captured."""
    seconds = []
    for _ in range(2 + runs):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        torch.get_device_module(device).synchronize()
        seconds.append((time.perf_counter() - start) / calls)
    return statistics.median(seconds[2:])


def unfused(logits: torch.Tensor, forbidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    entropy = torch.special.entr(logits.softmax(-1, dtype=torch.float32)).sum(-1)
    return entropy, logits.masked_fill(forbidden, -torch.inf).topk(TOP).values


def kernel(device: torch.device, tiny: bool) -> list[dict[str, Any]]:
    results = []
    sizes = [(4, 1000)] if tiny else [(r, v) for v in (32_000, 250_112) for r in (16, 128, 1024)]
    for rows, vocabulary in sizes:
        logits = torch.randn(rows, vocabulary, device=device).bfloat16()
        columns = torch.rand_like(logits, dtype=torch.float32).topk(ALLOWED).indices.sort().values
        edges = Edges(torch.arange(rows + 1, device=device) * ALLOWED, columns.flatten(), ALLOWED)
        forbidden = torch.ones_like(logits, dtype=torch.bool).scatter_(1, columns, False)
        ours, theirs = (
            partial(select, logits, edges, TOP, True),
            partial(unfused, logits, forbidden),
        )
        found = ours()
        torch.testing.assert_close(
            (found.entropy, logits.gather(1, found.columns)), theirs(), atol=1e-3, rtol=1e-3
        )
        fused, plain = (median_seconds(one, device, 5, calls=20) for one in (ours, theirs))
        result = {"rows": rows, "vocabulary": vocabulary, "microseconds": 1e6 * fused}
        result |= {"speed-up (target 3)": plain / fused, "GB/s": logits.nbytes / fused / 1e9}
        if device.type == "cuda":
            card: Any = torch.cuda.get_device_properties(device)
            result["peak GB/s"] = 2 * card.memory_clock_rate * card.memory_bus_width / 8e6
        results.append(result)
    return results


def run_stage(stage: str, device: torch.device, tiny: bool) -> object:
    if stage == "kernel":
        return kernel(device, tiny)
    shape, name = stage.split(":")
    workload = Workload(shape, device, tiny)
    if name.startswith("engine"):
        work = workload.with_engine(graphs=name == "engine-graphs")
    else:
        work = workload.with_generate(compiled=name == "generate-compiled")
    if work() != workload.answers:
        raise RuntimeError(f"{name} did not write the answers that it was given.")
    return 100 * median_seconds(work, device, 1 if tiny else 3) / len(workload.answers)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"default: {', '.join(STAGES)}")
    parser.add_argument("--tiny", action="store_true", help="check this script, on any device")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"there is no stage {min(unknown)}")
    if not (torch.cuda.is_available() or arguments.tiny):
        parser.error("there is no GPU")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    stages = arguments.stages or STAGES
    if len(stages) == 1 and stages[0] != "tests":
        print(json.dumps(run_stage(stages[0], device, arguments.tiny)))
        return
    print(__doc__, torch.cuda.get_device_name() if device.type == "cuda" else "No GPU", sep="\n")
    results = {stage: in_own_process(stage, arguments.tiny) for stage in stages}
    for shape in SHAPES:
        seconds = [results.get(f"{shape}:{name}") for name in CONTENDERS]
        if all(seconds):
            _, graphs, *peers = map(float, map(str, seconds))
            print(f"{shape}: graphs are {min(peers) / graphs:.2f}x the faster generate (target 3)")
    raise SystemExit(None in results.values())


def in_own_process(stage: str, tiny: bool) -> str | None:
    """The stage's last line, or None if it failed."""
    script = (
        ["-m", "pytest", "-q", *TESTS]
        if stage == "tests"
        else [__file__, stage, *["--tiny"] * tiny]
    )
    try:
        output = subprocess.check_output(
            [sys.executable, *script],
            cwd=ROOT,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            text=True,
            timeout=STAGE_SECONDS,
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        print(f"{stage} failed: {error}\n{error.output or ''}", flush=True)
        return None
    line = output.splitlines()[-1]
    print(f"{stage}: {line}{' s per 100 samples' * (':' in stage)}", flush=True)
    return line


if __name__ == "__main__":
    main()
