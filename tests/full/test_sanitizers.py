"""The C++ builder's own tests, in a build with AddressSanitizer and UBSan."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.full


def library(name):
    return subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()


def test_the_builder_runs_clean(tmp_path):
    import pybind11

    for folder in ("absa_engine", "tests"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*.so"))
    flags = "-std=c++17 -O1 -shared -fPIC -fsanitize=address,undefined -fno-sanitize-recover=all"
    includes = f"-I{pybind11.get_include()}", f"-I{sysconfig.get_path('include')}"
    built = tmp_path / "absa_engine/_native.so"
    command = ["g++", *flags.split(), "-D_GLIBCXX_ASSERTIONS", *includes, "-o", built]
    subprocess.run([*command, *(ROOT / "csrc").glob("*.cpp")], check=True)
    environment = os.environ | {
        "LD_PRELOAD": f"{library('libasan.so')} {library('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0",  # Python itself frees little at exit
    }
    script = (
        "import absa_engine._native as native, pytest\n"
        f"assert native.__file__ == {str(built)!r}\n"
        "raise SystemExit(pytest.main(['-qs', 'tests/grammar/test_automaton.py']))"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment).returncode
        == 0
    )
