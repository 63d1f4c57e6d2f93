"""A job's answers so far, kept beside its output: a line for its settings, then one a chunk."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from absa_engine.data.answers import Answer
from absa_engine.data.outputs import json_line


class Journal:
    def __init__(self, output: Path) -> None:
        self.path = output.with_name(output.name + ".partial")

    @contextmanager
    def held(self) -> Iterator[None]:
        """The system drops the lock of a process that is killed."""
        lock = self.path.with_suffix(".lock")
        try:
            held = FileLock(lock).acquire(timeout=0)
        except Timeout:
            raise ValueError(f"Another run is writing {self.path.with_suffix('')}.") from None
        try:
            with held:
                yield
        finally:
            lock.unlink(missing_ok=True)

    def resume(self, settings: Mapping[str, str], *, overwrite: bool) -> int:
        """The number of rows that are answered. A line that a kill cut short is dropped."""
        first, size, rows = json_line(settings), 0, 0
        with self.path.open("a+b") as file:
            file.seek(0)
            if (stored := file.readline()) == first:
                size = len(first)
                for line in file:
                    if line.endswith(b"\n"):
                        size, rows = size + len(line), rows + len(json.loads(line))
            elif file.readline() and not overwrite:
                raise ValueError(
                    f"{self.path} holds an unfinished job with {_difference(stored, settings)}. "
                    "Repeat its command to resume it, or add --overwrite to start again."
                )
            file.truncate(size)
            file.write(b"" if size else first)
        return rows

    def append(self, answers: Sequence[Answer]) -> None:
        with self.path.open("ab") as file:
            file.write(json_line(answers))
            file.flush()
            os.fsync(file.fileno())

    def answers(self) -> Iterator[Answer]:
        with self.path.open("rb") as file:
            next(file)
            for line in file:
                yield from json.loads(line)


def _difference(stored: bytes, settings: Mapping[str, str]) -> str:
    changed = (name for name in settings if json_line(settings[name]).strip() not in stored)
    return f"other {next(changed, 'settings')}"
