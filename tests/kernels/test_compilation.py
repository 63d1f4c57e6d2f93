import os
import subprocess
import sys

import pytest

pytest.importorskip("triton")


@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles_without_spilling_registers(capability, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.kernels.compile_ahead", str(capability)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names, targets, _, stacks = map(
        set, zip(*map(str.split, done.stdout.splitlines()), strict=True)
    )
    assert (len(names), targets, stacks) == (5, {f"sm_{capability}"}, {"STACK:0"}), done.stdout
