"""Peak memory, from a fresh process: one that has run other contenders still holds their memory.

It is started by name, since `multiprocessing` would run the caller's script again.
"""

import pickle
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from absa_engine.backends.devices import peak_memory_mb
from absa_engine.engine import Engine


def in_fresh_process(
    loading: Mapping[str, Any], decoding: Mapping[str, Any], texts: Sequence[str]
) -> float | None:
    """In MB, to load the engine and extract once. A failure does not cost the other figures."""
    job = pickle.dumps((dict(loading), dict(decoding), list(texts)))
    command = [sys.executable, "-P", "-m", __name__]  # -P: import nothing from the working folder
    done = subprocess.run(command, input=job, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        warnings.warn(f"Peak memory is unknown (status {done.returncode}): {said}", stacklevel=2)
        return None
    return float(done.stdout.split()[-1])


def _main() -> None:
    loading, decoding, texts = pickle.load(sys.stdin.buffer)
    Engine.from_pretrained(**loading).extract(texts, **decoding)
    print(f"\n{peak_memory_mb()}")


if __name__ == "__main__":
    _main()
