"""Find the tuples in reviews. The same command resumes an interrupted run."""

import shutil
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any

from absa_engine.cli import options
from absa_engine.data import outputs
from absa_engine.data.destination import check_output
from absa_engine.data.inputs import Inputs, open_inputs

if TYPE_CHECKING:
    from absa_engine.bulk.job import Answerer


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        help="text, CSV, TSV, xlsx, JSON Lines, Parquet, a data set, or - (stdin)",
    )
    parser.add_argument("--text", action="append", default=[], help="a text; may be repeated")
    options.add_group(parser, "input", options.INPUT)
    parser.add_argument(
        "--split", action=BooleanOptionalAction, help="into sentences (default, but for a data set)"
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help=".jsonl, .csv, .tsv, .parquet")
    parser.add_argument(
        "--format", choices=outputs.WRITERS, help="default: by --output; a table on a terminal"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output file")
    parser.add_argument("--workers", help="engines on a Ray cluster", **options.COUNT)
    parser.add_argument(
        "--openai-batch", metavar="MODEL", help="write the prompts as a batch for this hosted model"
    )
    options.add_engine_arguments(parser)


def run(arguments: Namespace) -> None:
    if output := arguments.output:
        check_output(output, overwrite=arguments.overwrite)
        if arguments.file and output.resolve() == Path(arguments.file).resolve():
            raise ValueError(f"{output} is the input. Name another file.")
    on_screen = "table" if sys.stdout.isatty() else "jsonl"
    form = arguments.format or (outputs.form_of(output) if output else on_screen)
    with _inputs(arguments) as inputs:
        if arguments.openai_batch:
            _write_batch(arguments, inputs)
        else:
            _predict(arguments, inputs, form)


def _predict(arguments: Namespace, inputs: Inputs, form: str) -> None:
    from absa_engine.bulk.job import FileJob

    job, output = FileJob(inputs), arguments.output
    split = not inputs.are_sentences if arguments.split is None else arguments.split
    loading = options.loading_arguments(arguments)
    decoding = options.decoding_arguments(arguments) | {"split": split}
    answerer = _answerer(arguments, decoding)
    if output and (output.is_file() or not output.exists()):
        settings = _what_decides_answers(loading, decoding)
        job.save(answerer, output.resolve(), form, settings, overwrite=arguments.overwrite)
    else:
        with _stream(output) as file:
            job.stream(answerer, file, form)
    if (done := job.summary).errors or done.truncated or output:
        print(
            f"{done.rows} rows, {done.tuples} tuples, {done.errors} bad rows, "
            f"{done.truncated} cut short by a length limit.",
            file=sys.stderr,
        )


def _answerer(arguments: Namespace, decoding: dict[str, Any]) -> "Answerer":
    if arguments.workers:
        from absa_engine.bulk.ray_data import answer_chunks

        loading = options.loading_arguments(arguments)
        return lambda chunks: answer_chunks(chunks, arguments.workers, loading, **decoding)
    from absa_engine.bulk.answers import answer_chunk

    engine = options.load_engine(arguments)
    return lambda chunks: (answer_chunk(engine, chunk, decoding) for chunk in chunks)


def _what_decides_answers(loading: dict[str, Any], decoding: dict[str, Any]) -> str:
    """A job may go on with another device or batch size, but not with retrained weights."""
    from absa_engine.models.checkpoint import Checkpoint

    free = ("device", "graphs", "max_cache_tokens", "batch_size", "model")
    settings = {name: value for name, value in (loading | decoding).items() if name not in free}
    return repr((settings, Checkpoint(loading.get("model")).fingerprint()))


def _write_batch(arguments: Namespace, inputs: Inputs) -> None:
    if arguments.split or arguments.workers or arguments.format:
        raise ValueError("--split, --workers and --format do not apply to a hosted model.")
    texts = map(inputs.text_of, inputs.rows())
    requests = options.hosted_batch(arguments).requests(texts, arguments.openai_batch)
    with _stream(arguments.output) as file:
        file.writelines(map(outputs.json_line, requests))


@contextmanager
def _inputs(arguments: Namespace) -> Iterator[Inputs]:
    file = arguments.file
    if (file and arguments.text) or (not file and not arguments.text and sys.stdin.isatty()):
        raise ValueError("Give either a file or --text.")
    if arguments.text:
        yield Inputs.of(arguments.text)
    elif file not in (None, "-") and Path(file).is_file():
        yield open_inputs(file, arguments.column, arguments.encoding)
    else:
        # The input is read more than once, which a pipe cannot be.
        with TemporaryDirectory() as folder, ExitStack() as stack:
            is_stdin = file in (None, "-")
            source = sys.stdin.buffer if is_stdin else stack.enter_context(Path(file).open("rb"))
            with (copy := Path(folder, "input")).open("wb") as target:
                shutil.copyfileobj(source, target)
            if not file and not copy.stat().st_size:
                raise ValueError("Give either a file or --text.")
            yield open_inputs(copy, arguments.column, arguments.encoding)


@contextmanager
def _stream(output: Path | None) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        yield stack.enter_context(output.open("wb")) if output else sys.stdout.buffer
