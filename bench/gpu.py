"""Whether the engine is right and fast on this GPU, offline and in under 8 minutes.

First `absa-engine check`. Then timings, each shape in its own process, with random weights that
are checked against the model's own forward and then made to answer as trained ones do.
A checkpoint of your own writes what it likes, and is scored.
"""

import json
import os
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest.mock import patch

import torch
from paired import in_turns
from random_workload import SHAPES, RandomWorkload
from workload import Contender, Workload

from absa_engine import Hybrid, Prediction, metrics
from absa_engine.backends import TritonBackend, backend_class
from absa_engine.backends.cuda.graphs import Graphs
from absa_engine.benchmarking.ratios import ratio_of
from absa_engine.core.runner import Runner
from absa_engine.kernels import Edges

ROOT = Path(__file__).parents[1]
_CLI = "from absa_engine.cli.main import main"
COMMANDS = {
    "check": ["-c", f"{_CLI}; exit(main(['check', '--graphs']))"],
    "tests": ["-m", "pytest", "-q", "tests/kernels", "tests/backends/test_cuda.py"],
}
STAGES = ("check", "kernel", *SHAPES)
SECONDS = 470  # for all stages. One that runs past its share of what is left is stopped.
ALLOWED, TOP = 200, 2
TEXTS, FEW_TEXTS, TRAINER_BATCH = 100, 16, 8

Row = dict[str, Any]


def repeated(
    contenders: Mapping[str, Callable[[], object]], rounds: int, calls: int = 1
) -> dict[str, list[float]]:
    """Seconds in each round, after one in which kernels compile and graphs are captured."""
    ignoring_input = {name: lambda _, work=work: work() for name, work in contenders.items()}
    return in_turns(ignoring_input, range(1 + rounds), calls)


def counted(work: Contender) -> tuple[list[Prediction], Row]:
    """What noise cannot move: how much each step of a lane yields, and how forwards ran."""
    lanes, step, forwards = list[int](), Runner.step, dict[Graphs, Counter[str]]()

    def counting(runner: Runner, groups: Mapping[Any, list[Any]], *rest: Any) -> None:
        lanes.append(sum(map(len, groups.values())))
        if isinstance(backend := runner.model.backend, TritonBackend):
            forwards.setdefault(backend.graphs, backend.graphs.forwards.copy())
        step(runner, groups, *rest)

    with patch.object(Runner, "step", counting):
        found = work()
    if not lanes:
        return found, {}
    row = {"steps": len(lanes), "tokens a step": sum(len(p.token_ids) for p in found) / sum(lanes)}
    row |= {"rollbacks a text": fmean(prediction.rollbacks for prediction in found)}
    return found, row | sum((g.forwards - before for g, before in forwards.items()), Counter[str]())


def host_share(work: Contender, seconds: float) -> float:
    """Of the time, that in which the GPU runs nothing."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
    return 1 - sum(event.self_device_time_total for event in profile.key_averages()) / 1e6 / seconds


def unfused(logits: torch.Tensor, forbidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    entropy = torch.special.entr(logits.softmax(-1, dtype=torch.float32)).sum(-1)
    return entropy, logits.masked_fill(forbidden, -torch.inf).topk(TOP).values


def kernel(device: torch.device, tiny: bool) -> Iterator[Row]:
    sizes = [(4, 1000)] if tiny else [(r, v) for v in (32_000, 250_112) for r in (16, 128, 1024)]
    select = backend_class(device)(device, "live").select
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
        seconds = repeated({"ours": ours, "torch": theirs}, 5, calls=20)
        fused, ratio = fmean(seconds["ours"]), str(ratio_of(seconds["torch"], seconds["ours"]))
        size = {"rows": rows, "vocabulary": vocabulary, "microseconds": 1e6 * fused}
        yield size | {"torch / ours": ratio, "GB/s": logits.nbytes / fused / 1e9}


def compared(
    setting: str, contenders: Mapping[str, Contender], workload: Workload, rounds: int
) -> Iterator[Row]:
    """Each contender's time, and its ratio to the engine's."""
    seconds = repeated(contenders, rounds)
    for name, times in seconds.items():
        found, counts = counted(contenders[name])
        row = {"setting": setting, "contender": name, "s per 100": 100 * fmean(times) / len(found)}
        row |= {"ratio": str(ratio_of(times, seconds["engine"]))} | counts
        if counts and workload.model.device.type == "cuda":
            row["host share"] = host_share(contenders[name], fmean(times))
        if not isinstance(workload, RandomWorkload):
            row["F1"] = metrics.score(found, [workload.gold[p.text] for p in found]).f1
        yield row


def timings(workload: Workload, rounds: int) -> Iterator[Row]:
    """Peers that must compile or convert come last, as they may use up the stage's time."""
    texts, ours, generate = list(workload.gold), workload.with_engine, workload.with_generate
    engine = workload.checked(workload.engine(live=False, graphs=True))
    eager = workload.checked(workload.engine(live=False))
    batched = {
        "engine": ours(engine, texts),
        "engine, no graphs": ours(eager, texts),
        "engine, unconstrained": ours(engine, texts, constraint="none"),
        "engine, Hybrid": ours(engine, texts, strategy=Hybrid()),
        "generate": generate(texts),
    }
    yield from compared("batched", batched, workload, rounds)
    del batched, eager

    few = texts[: FEW_TEXTS // 4]
    singly = {"engine": ours(engine, few, call_size=1), "generate": generate(few, call_size=1)}
    yield from compared("one at a time", singly, workload, rounds)

    with workload.with_lora():
        few, size = texts[:FEW_TEXTS], TRAINER_BATCH
        live = {
            "engine": ours(workload.checked(workload.engine(graphs=True)), few, call_size=size),
            "engine, no graphs": ours(workload.checked(workload.engine()), few, call_size=size),
            "generate": generate(few, call_size=size),
        }
        yield from compared(f"live LoRA, {size} a call", live, workload, rounds)
        del live

    compiled = {"generate, compiled": generate(texts, cache_implementation="static")}
    yield from compared("batched", {"engine": ours(engine, texts)} | compiled, workload, rounds)
    if others := workload.other_peers(texts):
        yield from compared("batched", {"engine": ours(engine, texts)} | others, workload, rounds)


def run_stage(stage: str, device: torch.device, arguments: Namespace) -> Iterator[Row]:
    if stage == "kernel":
        return kernel(device, arguments.tiny)
    if stage == "checkpoint":
        folder, data_set = arguments.checkpoint
        return timings(Workload.load(folder, data_set, device, TEXTS), arguments.rounds)
    workload = RandomWorkload(stage, device, 2 if arguments.tiny else TEXTS, arguments.tiny)
    return timings(workload, arguments.rounds)


def in_own_process(stage: str, seconds: float) -> bool:
    """Whether the stage passed."""
    command = [sys.executable, *COMMANDS.get(stage, [__file__, *sys.argv[1:], "--only", stage])]
    print(f"\n{stage}", flush=True)
    try:
        environment = os.environ | {"HF_HUB_OFFLINE": "1"}
        folder = ROOT if stage in COMMANDS else None
        subprocess.run(command, cwd=folder, env=environment, timeout=seconds, check=True)
    except subprocess.SubprocessError as error:
        print(f"{stage} failed: {error}", flush=True)
        return False
    return True


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"default: {', '.join(STAGES)}; also tests")
    parser.add_argument(
        "--checkpoint",
        nargs=2,
        metavar=("FOLDER", "DATA_SET"),
        help="also time a checkpoint that has an absa_engine.json",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=SECONDS, help="for all stages")
    parser.add_argument("--tiny", action="store_true", help="check this script, on any device")
    parser.add_argument("--only", help="run this stage, in this process")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - {*STAGES, *COMMANDS}:
        parser.error(f"there is no stage {min(unknown)}")
    if not (torch.cuda.is_available() or arguments.tiny):
        parser.error("there is no GPU")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if arguments.only:
        for row in run_stage(arguments.only, device, arguments):
            short = {k: float(f"{v:.3g}") if isinstance(v, float) else v for k, v in row.items()}
            print(json.dumps(short), flush=True)
        return
    print(__doc__, torch.cuda.get_device_name() if device.type == "cuda" else "No GPU", sep="\n")
    stages = [*(arguments.stages or STAGES), *["checkpoint"] * bool(arguments.checkpoint)]
    deadline, passed = time.monotonic() + arguments.seconds, []
    for done, stage in enumerate(stages):
        passed.append(in_own_process(stage, (deadline - time.monotonic()) / (len(stages) - done)))
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
