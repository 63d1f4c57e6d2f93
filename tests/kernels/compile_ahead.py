"""Compiles each branch of the kernel without a GPU, and prints what each binary targets."""

import re
import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from absa_engine.kernels.triton_select import select_kernel

for dtype, has_edges, whole_row in [
    ("fp32", True, False),
    ("fp16", True, True),
    ("bf16", False, False),
]:
    constants = {
        "HAS_EDGES": has_edges,
        "WHOLE_ROW_ENTROPY": whole_row,
        "K_BLOCK": 4,
        "BLOCK": 4096,
    }
    if not has_edges:
        # What a launch specialises: absent tensors, and integers that equal 1.
        constants |= {"edge_offsets": None, "edge_columns": None, "column_stride": 1, "k": 1}
    types = dict.fromkeys(["edge_offsets", "edge_columns", "out_columns"], "*i64")
    types |= {"logits": f"*{dtype}", "out_log_probs": "*fp32", "out_entropy": "*fp32"}
    types |= dict.fromkeys(constants, "constexpr")
    signature = {name: types.get(name, "i32") for name in select_kernel.arg_names}
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    kernel = triton.compile(ASTSource(select_kernel, signature, constants), target=target)
    assert kernel.asm["cubin"]
    print(re.search(r"\.target (sm_\d+)", kernel.asm["ptx"])[1])
