"""Find the tuples in reviews. The same command resumes an interrupted run."""

import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any

from absa_engine.cli import options
from absa_engine.data import outputs
from absa_engine.data.destination import atomic_write, check_output, is_stream
from absa_engine.data.inputs import Inputs, open_inputs

if TYPE_CHECKING:
    from absa_engine.bulk.job import Answerer, Summary


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        help="text, CSV, TSV, xlsx, JSON, Parquet or a data set, compressed or not, or - (stdin)",
    )
    parser.add_argument("--text", action="append", default=[], help="a text; may be repeated")
    options.add_group(parser, "input", options.INPUT)
    parser.add_argument("--split", **options.SPLIT)
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help=".jsonl, .csv, .tsv, .parquet; .gz compresses"
    )
    parser.add_argument(
        "--format", choices=outputs.WRITERS, help="default: by --output; a table on a terminal"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output file")
    parser.add_argument("--workers", help="engines on a Ray cluster", **options.COUNT)
    parser.add_argument(
        "--openai-batch", metavar="MODEL", help="write the prompts as a batch for this hosted model"
    )
    options.add_engine_arguments(parser)


def run(arguments: Namespace) -> int:
    if output := arguments.output:
        check_output(output, overwrite=arguments.overwrite)
        if arguments.file and output.resolve() == Path(arguments.file).resolve():
            raise ValueError(f"{output} is the input. Name another file.")
    on_screen = "table" if sys.stdout.isatty() else "jsonl"
    form = arguments.format or (outputs.form_of(output) if output else on_screen)
    with _inputs(arguments) as inputs:
        if arguments.openai_batch:
            _write_batch(arguments, inputs)
            return 0
        return 1 if _predict(arguments, inputs, form).errors else 0


def _predict(arguments: Namespace, inputs: Inputs, form: str) -> "Summary":
    from absa_engine.bulk.job import FileJob

    job, output = (
        FileJob(inputs, options.checkpoint_config(arguments).template.fields),
        arguments.output,
    )
    decoding = options.decoding_arguments(arguments)
    decoding["split"] = options.splits(arguments, job.texts() if inputs.is_labelled else None)
    answerer = _answerer(arguments, decoding)
    if output and not is_stream(output):
        settings = _resume_key(arguments, decoding)
        job.save(answerer, output, form, settings, overwrite=arguments.overwrite)
    else:
        with _stream(arguments) as file:
            job.stream(answerer, file, form)
    if (summary := job.summary).errors or summary.truncated or output:
        print(
            f"{summary.rows} rows, {summary.tuples} tuples, {summary.errors} bad rows, "
            f"{summary.truncated} cut short by a length limit.",
            file=sys.stderr,
        )
    return summary


def _answerer(arguments: Namespace, decoding: dict[str, Any]) -> "Answerer":
    if arguments.workers:
        from absa_engine.bulk.ray_data import answer_chunks

        loading = options.loading_arguments(arguments)
        return lambda chunks: answer_chunks(chunks, arguments.workers, loading, **decoding)
    from absa_engine.bulk.answers import answer_chunk

    engine = options.load_engine(arguments)
    return lambda chunks: (answer_chunk(engine, chunk, decoding) for chunk in chunks)


def _resume_key(arguments: Namespace, decoding: dict[str, Any]) -> str:
    """What must be unchanged to resume a job: the weights, say, but not the batch size."""
    from absa_engine.models.checkpoint import Checkpoint
    from absa_engine.strategies.consensus import SUPPORT, Consensus

    loading, strategy = options.loading_arguments(arguments), decoding["strategy"]
    # Fill in the default, so that passing the same value explicitly still resumes the job.
    has_default = isinstance(strategy, Consensus) and strategy.support is None
    if has_default and options.checkpoint_config(arguments).calibrated_for != "consensus":
        decoding = decoding | {"strategy": replace(strategy, support=SUPPORT)}
    ignored = ("device", "graphs", "max_cache_tokens", "batch_size", "model")
    settings = {name: value for name, value in (loading | decoding).items() if name not in ignored}
    return repr((settings, Checkpoint(loading.get("model")).fingerprint()))


def _write_batch(arguments: Namespace, inputs: Inputs) -> None:
    if arguments.split or arguments.workers or arguments.format:
        raise ValueError("--split, --workers and --format do not apply to a hosted model.")
    texts = inputs.texts()
    batch = options.hosted_batch(arguments, takes=["temperature"])
    requests = batch.requests(texts, arguments.openai_batch, temperature=arguments.temperature)
    with _stream(arguments) as file:
        file.writelines(map(outputs.json_line, requests))


@contextmanager
def _inputs(arguments: Namespace) -> Iterator[Inputs]:
    file, reading = arguments.file, options.given_of(arguments, options.INPUT)
    if (file and arguments.text) or (not file and not arguments.text and sys.stdin.isatty()):
        raise ValueError("Give either a file or --text.")
    if arguments.text:
        yield Inputs.of(arguments.text)
    elif file not in (None, "-") and Path(file).is_file():
        yield open_inputs(file, **reading)
    else:
        # A pipe can be read only once, and the job needs several passes, so copy it to a file.
        with TemporaryDirectory() as folder, ExitStack() as stack:
            is_stdin = file in (None, "-")
            source = sys.stdin.buffer if is_stdin else stack.enter_context(Path(file).open("rb"))
            with (copy := Path(folder, "input")).open("wb") as target:
                shutil.copyfileobj(source, target)
            if not file and not copy.stat().st_size:
                raise ValueError("Give either a file or --text.")
            yield open_inputs(copy, **reading)


@contextmanager
def _stream(arguments: Namespace) -> Iterator[IO[bytes]]:
    if not arguments.output:
        yield sys.stdout.buffer
        return
    with atomic_write(arguments.output, overwrite=arguments.overwrite) as file:
        yield file
