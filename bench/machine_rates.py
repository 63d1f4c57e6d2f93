"""This CPU's best rates for large products and for reading memory, from which floors follow."""

from functools import partial

import torch
import torch.nn.functional as F
from paired import in_turns

from absa_engine.backends.cpu import onednn

SIZE, ROUNDS = 2048, 6
MEMORY_BYTES = 1 << 30  # far more than any cache


def main() -> None:
    x, weight = torch.randn(2, SIZE, SIZE)
    integer = onednn.integer_product(weight.clamp(-1, 1).char(), torch.ones(SIZE), 1.0, 128)
    memory = torch.ones(MEMORY_BYTES // 4)
    products = {
        "fp32, MKL": partial(F.linear, x, weight),
        "fp32, oneDNN": partial(onednn.dense(weight, None, packed=True), x),
        "int8, oneDNN": partial(integer, x.abs().byte()),
    }
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        products["bf16"] = partial(F.linear, x.bfloat16(), weight.bfloat16())
    works = {name: lambda _, work=work: work() for name, work in products.items()}
    seconds = in_turns({**works, "memory": lambda _: memory.sum()}, range(ROUNDS))
    print(f"memory: {MEMORY_BYTES / min(seconds.pop('memory')) / 1e9:.0f} GB/s")
    for name, times in seconds.items():
        print(f"{name}: {2 * SIZE**3 / min(times) / 1e9:.0f} GFLOP/s")


if __name__ == "__main__":
    main()
