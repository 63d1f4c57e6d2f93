"""Ray Data as a back end: an engine for each worker, and a GPU for each if there are any."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa

from absa_engine.bulk.answers import answer_chunk
from absa_engine.data.answers import ANSWER_KEYS, Answer, answer_types

try:
    import ray.data
except ModuleNotFoundError as error:
    raise ValueError('Workers need Ray: pip install "absa-engine[ray]"') from error


def extract_dataset(
    dataset: "ray.data.Dataset",
    column: str = "text",
    *,
    workers: int,
    loading: Mapping[str, Any] | None = None,
    rows_at_once: int | None = 512,
    **options: Any,
) -> "ray.data.Dataset":
    """Add the columns tuples, truncated, elements, reasoning and error.

    `loading` goes to `Engine.from_pretrained` in each worker, and `options` go to `extract`.
    Ray replaces a worker that dies.
    """
    loading = dict(loading or {})
    if not ray.is_initialized():
        ray.init()
    resources = ray.cluster_resources()
    gpus = int("GPU" in resources and loading.get("device") != "cpu")
    if gpus and workers > resources["GPU"]:
        raise ValueError(f"{workers} workers need a GPU each. There are {resources['GPU']:.0f}.")
    nodes = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    # One core stays free for the tasks that read and write, and a worker must fit on one node.
    cpus = min(max(resources["CPU"] - 1, 0) / workers, max(nodes) // -(-workers // len(nodes)) or 1)
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(column, loading, options),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=rows_at_once,
        batch_format="pyarrow",
        num_cpus=int(cpus) or cpus,
        num_gpus=gpus,
    )


def answer_chunks(
    chunks: Iterable[list[str]], workers: int, loading: Mapping[str, Any], **options: Any
) -> Iterator[list[Answer]]:
    """The chunks wait in Ray's object store, which spills to disk."""
    # Arrow refuses strings with lone surrogates. Send bytes, so the engine reports the bad row.
    tables = (
        pa.table({"text": [text.encode(errors="surrogatepass") for text in chunk]})
        for chunk in chunks
    )
    if not (blocks := list(map(ray.put, tables))):
        return
    dataset = ray.data.from_arrow_refs(blocks)
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = False
    answered = extract_dataset(
        dataset, workers=workers, loading=loading, rows_at_once=None, **options
    )
    try:
        for batch in answered.iter_batches(batch_size=None, batch_format="pyarrow"):
            records = batch.drop_columns("text").to_pylist()
            yield [{key: row[key] for key in row if row[key] is not None} for row in records]
    except ValueError as error:
        raise ValueError(str(getattr(error, "cause", error))) from error


class _Worker:
    def __init__(self, column: str, loading: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        self._column, self._loading, self._options = column, loading, options
        self._engine: Any = None

    def __call__(self, batch: pa.Table) -> pa.Table:
        from absa_engine.engine import Engine
        from absa_engine.models.checkpoint import silence_loading

        if taken := set(ANSWER_KEYS) & set(batch.column_names):
            raise ValueError(f"The data has a column {min(taken)!r} already. Rename it.")
        if self._engine is None:  # not in __init__, where Ray would restart the worker on failure
            silence_loading()
            self._engine = Engine.from_pretrained(**self._loading)
        values = [
            value.decode(errors="surrogatepass") if isinstance(value, bytes) else value
            for value in batch[self._column].to_pylist()
        ]
        answers = answer_chunk(self._engine, values, self._options)
        for name, kind in answer_types(self._engine.config.template.fields).items():
            batch = batch.append_column(name, pa.array([row.get(name) for row in answers], kind))
        return batch
