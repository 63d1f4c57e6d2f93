"""Compiles each kernel as its launcher calls it, without a GPU. Prints what each binary needs."""

import re
import subprocess
import sys
from tempfile import NamedTemporaryFile

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from absa_engine.kernels import Edges, Heads, OutputWeights, Rotation, Tiles
from absa_engine.kernels import triton_attention as attention
from absa_engine.kernels import triton_layers as layers
from absa_engine.kernels.triton_select import select, select_allowed

POINTERS = {torch.float32: "*fp32", torch.float16: "*fp16", torch.bfloat16: "*bf16"}
POINTERS |= {torch.int32: "*i32", torch.int64: "*i64"}


def compile_instead(kernel, *arguments, grid, warmup, num_warps=4, **constants):
    """A launch specialises on absent tensors, on 1, and on multiples of 16."""
    signature, aligned = {}, {}
    for index, (parameter, value) in enumerate(zip(kernel.params, arguments, strict=False)):
        is_special = type(value) is int and not parameter.do_not_specialize
        if value is None or (is_special and value == 1):
            constants[parameter.name] = value
        elif torch.is_tensor(value):
            signature[parameter.name] = POINTERS[value.dtype]
        else:
            signature[parameter.name] = "fp32" if isinstance(value, float) else "i32"
        if torch.is_tensor(value) or (is_special and value % 16 == 0):
            aligned[index,] = [["tt.divisibility", 16]]
    signature = {name: signature.get(name, "constexpr") for name in kernel.arg_names}
    source = ASTSource(kernel, signature, constants, aligned)
    binary = triton.compile(
        source, GPUTarget("cuda", int(sys.argv[1]), 32), {"num_warps": num_warps}
    )
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.check_output(command, text=True)
    target = re.search(r"\.target (sm_\d+)", binary.asm["ptx"])[1]
    print(kernel.__name__, target, *re.search(r"(REG:\d+) (STACK:\d+)", usage).groups())


triton.JITFunction.run = compile_instead
index, angles = torch.zeros(8, dtype=torch.int64), torch.zeros(8, 64)
edges, tiles = Edges(index, index, 8), Tiles(index.int(), index.int(), causal=True)

select(torch.zeros(8, 64), edges, 1, False)
select(torch.zeros(8, 64).half(), edges, 3, True)
select(torch.zeros(8, 64).bfloat16(), None, 1, False)
for dtype, heads, bias in [
    (torch.bfloat16, Heads(32, 8, 128, 0.1), None),
    (torch.float16, Heads(12, 12, 64, 1.0), torch.zeros(257, 12).half()),
    (torch.float32, Heads(8, 8, 64, 1.0), torch.zeros(257, 8)),
    (torch.float32, Heads(32, 8, 128, 0.1), torch.zeros(9, 1)),
]:
    rows = torch.zeros(8, heads.query + 2 * heads.key, heads.dim, dtype=dtype)
    attention.attend(rows, index, tiles, heads, bias)
attention.store(rows, index, index.int(), 8)
attention.store(rows.bfloat16(), index, index.int(), 8, Rotation(angles, angles))
weight = torch.zeros(8, 4096).bfloat16()
layers.norm(weight[0], None, 1e-6, 1.0, weight.float(), weight)
layers.norm(weight[0], weight[0], 1e-6, 1.0, weight.float())
layers.gate(weight, gelu=True)
select_allowed(weight, OutputWeights(weight, None), edges, 1)
select_allowed(weight.float(), OutputWeights(weight.float(), angles[0]), edges, 9)
