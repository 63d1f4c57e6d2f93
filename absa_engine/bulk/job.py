"""Runs every row of an input through an engine, in constant memory."""

import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from tqdm.auto import tqdm

from absa_engine.bulk.answers import chunked
from absa_engine.bulk.journal import Journal
from absa_engine.data.answers import Answer, failed
from absa_engine.data.destination import atomic_write
from absa_engine.data.inputs import Inputs
from absa_engine.data.outputs import WRITERS, Layout, json_line
from absa_engine.data.records import Row, text_of
from absa_engine.schema import Fields
from absa_engine.terminal_output import printable

# Maps chunks of texts to chunks of answers, in the same order.
Answerer = Callable[[Iterable[list[str]]], Iterable[list[Answer]]]


@dataclass
class Summary:
    rows: int = 0
    tuples: int = 0
    errors: int = 0
    truncated: int = 0


class FileJob:
    def __init__(self, inputs: Inputs, fields: Fields | None = None) -> None:
        """Scans the whole input, so that an unreadable file fails before any decoding.

        `fields` are the template's: a table needs their columns before its first answer.
        """
        self._inputs, self._rows, self.summary = inputs, 0, Summary()
        digest, kinds = hashlib.sha256(), defaultdict[str, set[type]](set)
        for row in inputs.rows():
            self._rows += 1
            digest.update(json_line(self._text(row)[0]))
            for name, value in row.cells.items():
                is_huge = type(value) is int and value.bit_length() > 63
                kinds[name].update([] if value is None else [str if is_huge else type(value)])
        self._digest = digest.hexdigest()
        self._layout = Layout(kinds, inputs.column, inputs.records.types, fields or {})

    def texts(self) -> Iterator[str]:
        """A bad row has the empty text."""
        return (self._text(row)[0] for row in self._inputs.rows())

    def stream(self, answerer: Answerer, file: IO[bytes], form: str) -> None:
        chunks = self._answered(answerer, 0, progress=self._rows > 1 and not file.isatty())
        self._write((answer for chunk in chunks for answer in chunk), file, form)

    def save(
        self, answerer: Answerer, output: Path, form: str, settings: str, *, overwrite: bool
    ) -> None:
        """Write `output` atomically. A later run with the same `settings` resumes this one."""
        journal = Journal(output.resolve())
        with journal.held():
            key = {"texts": self._digest, "settings": hashlib.sha256(settings.encode()).hexdigest()}
            done = journal.resume(key, overwrite=overwrite)
            try:
                for chunk in self._answered(answerer, done, progress=self._rows > 1):
                    journal.append(chunk)
            except BaseException:
                if next(journal.answers(), None) is None:
                    journal.path.unlink()
                raise
            with atomic_write(output, overwrite=overwrite) as file:
                self._write(journal.answers(), file, form)
            journal.path.unlink()

    def _text(self, row: Row) -> tuple[str, ValueError | None]:
        try:
            return text_of(row, self._inputs.column), None
        except ValueError as error:
            return "", error

    def _answered(self, answerer: Answerer, done: int, *, progress: bool) -> Iterator[list[Answer]]:
        """A resumed job has the same chunk boundaries, and so the same answers."""
        texts = islice(self.texts(), done, None)
        chunks = answerer(chunked((text, len(text)) for text in texts))
        with tqdm(total=self._rows, initial=done, unit="row", disable=not progress) as bar:
            for chunk in chunks:
                bar.update(len(chunk))
                yield chunk

    def _write(self, answers: Iterable[Answer], file: IO[bytes], form: str) -> None:
        pairs = zip(self._unchanged_rows(), answers, strict=True)
        WRITERS[form](file, self._layout, (self._result(*pair) for pair in pairs))

    def _unchanged_rows(self) -> Iterator[Row]:
        digest = hashlib.sha256()
        for number, row in enumerate(self._inputs.rows()):
            digest.update(json_line(self._text(row)[0]))
            if number < self._rows:
                yield row
        if digest.hexdigest() != self._digest:
            raise ValueError("The input changed while it was being read. Run the job again.")

    def _result(self, row: Row, answer: Answer) -> tuple[dict[str, object], str, Answer]:
        text, error = self._text(row)
        answer, summary = failed(error) if error else answer, self.summary
        if "error" in answer:
            answer["error"] = f"{row.location}: {answer['error']}"
            tqdm.write(f"absa-engine: bad row: {printable(answer['error'])}", sys.stderr)
        summary.rows += 1
        summary.tuples += len(answer["tuples"])
        summary.errors += "error" in answer
        summary.truncated += answer["truncated"]
        return row.cells, text, answer
