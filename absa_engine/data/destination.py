"""Checks an output path before the work is done, so that none is lost."""

import os
from pathlib import Path


def check_output(path: Path, *, overwrite: bool) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"Cannot write to {path}. Name a file in a folder that exists.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"Cannot write to {path}: permission is denied.")
    if path.is_file() and path.stat().st_size and not overwrite:
        raise ValueError(f"{path} exists. Name another file, or add --overwrite.")
