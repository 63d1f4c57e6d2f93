"""`absa-engine bench` with CTranslate2 beside it: the same merged model, greedy, unconstrained."""

import os
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from absa_engine.cli import bench
from absa_engine.grammar.prompts import Conventions
from absa_engine.models.families import conventions_of
from absa_engine.profiling.benchmark import Contender, Extract
from absa_engine.profiling.contenders import Setup, peer

BATCH_SIZES = (4, 8, 16, 32, 50, 100)


def convert(setup: Setup, folder: Path) -> Conventions:
    """Write the model in CTranslate2's format."""
    from ctranslate2.converters import TransformersConverter

    model = setup.load_model()
    model.save_pretrained(folder / "merged")
    setup.checkpoint().load_tokenizer().save_pretrained(folder / "merged")
    TransformersConverter(str(folder / "merged")).convert(str(folder / "converted"))
    return conventions_of(model)


def load(
    setup: Setup, folder: Path, conventions: Conventions, replicas: int, threads: int
) -> Extract:
    import ctranslate2

    grammar, causal = setup.grammar(conventions.end_tokens), conventions.start_token is None
    tokenizer, limit = grammar.vocabulary.tokenizer, setup.max_new_tokens
    model = (ctranslate2.Generator if causal else ctranslate2.Translator)(
        str(folder / "converted"),
        compute_type="float32",
        inter_threads=replicas,
        intra_threads=threads,
    )

    def generate(prompts: list[list[int]], batch_size: int) -> list[list[int]]:
        pieces = list(map(tokenizer.convert_ids_to_tokens, prompts))
        shared = {"max_batch_size": batch_size, "beam_size": 1, "return_end_token": True}
        if causal:
            results = model.generate_batch(
                pieces, max_length=limit, include_prompt_in_result=False, **shared
            )
            return [result.sequences_ids[0] for result in results]
        results = model.translate_batch(pieces, max_decoding_length=limit, **shared)
        return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

    return peer(grammar, generate, conventions)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    bench.add_arguments(parser)
    parser.set_defaults(device="cpu")
    arguments = parser.parse_args()
    setup, cores = bench.setup(arguments), len(os.sched_getaffinity(0))
    with TemporaryDirectory() as name:
        folder = Path(name)
        # A child inherits its parent's peak memory, so the parent must not load the model.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            conventions = process.submit(convert, setup, folder).result()
        peers = [
            Contender(
                f"CTranslate2, {replicas} x {threads} threads",
                partial(load, setup, folder, conventions, replicas, threads),
                BATCH_SIZES,
            )
            for replicas, threads in [(1, cores), (cores, 1)]
        ]
        bench.run(arguments, peers)


if __name__ == "__main__":
    main()
