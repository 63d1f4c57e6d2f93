"""Questions about devices that are no part of a forward."""

import gc
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torch


def resolve_device(device: str | torch.device | None) -> torch.device:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"Cannot use the device {device!r}: {cause}") from None


def restoring_random_state(device: torch.device) -> AbstractContextManager[None]:
    """That of the CPU, and that of the device."""
    is_cpu = device.type == "cpu"
    return torch.random.fork_rng([] if is_cpu else [device], device_type=device.type)


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Torch's draws on the device follow the seed, and afterwards go on as they would have."""
    with restoring_random_state(device):
        state = torch.Generator(device).manual_seed(seed % 2**63).get_state()
        if device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)
        yield


def trainer_arguments(device: str | None) -> dict[str, bool]:
    """For transformers' TrainingArguments, which takes no device."""
    if device not in (None, "cpu", "cuda"):
        raise ValueError("Train on cpu or cuda. Choose among GPUs with CUDA_VISIBLE_DEVICES.")
    on_cpu = resolve_device(device).type == "cpu"
    return {"use_cpu": on_cpu, "dataloader_pin_memory": not on_cpu}


def synchronize() -> None:
    """Wait for the GPU, if one is in use."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def peak_memory_mb() -> float:
    """Of the GPU if it was used, or else of the process. Loading is included."""
    if torch.cuda.is_initialized():
        return max(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count()))) / 1e6
    if sys.platform == "linux":  # where `ru_maxrss` starts at that of the parent process
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def release_unused_memory() -> None:
    """Leave the GPU's memory to another process."""
    gc.collect()
    torch.cuda.empty_cache()


def describe(device: torch.device) -> str:
    cpu, threads = torch.cpu.get_capabilities()["cpu_name"], torch.get_num_threads()
    host = f"{cpu} with {torch.backends.cpu.get_cpu_capability()}, threads: {threads}"
    return f"{torch.cuda.get_device_name(device)} on {host}" if device.type == "cuda" else host
