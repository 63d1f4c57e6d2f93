"""`absa-engine bench` beside CTranslate2, OpenVINO and llama.cpp, on the same merged model.

Peers are unconstrained. The first two follow `--quantize int8` and `--strategy beam`.
"""

import os
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import llama_cpp_peer
import openvino_peer

from absa_engine.benchmarking.peer_processes import Extract, Peer
from absa_engine.benchmarking.peers import Setup, peer
from absa_engine.cli import bench
from absa_engine.grammar.prompts import Conventions
from absa_engine.models.families import conventions_of

BATCH_SIZES = (4, 8, 16, 32, 50, 100)


def convert(setup: Setup, folder: Path, with_gguf: bool) -> Conventions:
    """Write the model in the peers' formats."""
    from ctranslate2.converters import TransformersConverter

    model = setup.checkpoint().load_model("cpu")
    model.save_pretrained(folder / "merged")
    setup.checkpoint().tokenizer.save_pretrained(folder / "merged")
    TransformersConverter(str(folder / "merged")).convert(str(folder / "converted"))
    if with_gguf:
        llama_cpp_peer.write_gguf(model, setup.checkpoint().tokenizer, folder)
    return conventions_of(model)


def load(
    setup: Setup, folder: Path, conventions: Conventions, replicas: int, threads: int
) -> Extract:
    import ctranslate2

    grammar, causal = setup.grammar(conventions.end_tokens), conventions.start_token is None
    tokenizer, limit = grammar.vocabulary.tokenizer, setup.max_new_tokens
    model = (ctranslate2.Generator if causal else ctranslate2.Translator)(
        str(folder / "converted"),
        compute_type="int8" if setup.loading.get("quantize") == "int8" else "float32",
        inter_threads=replicas,
        intra_threads=threads,
    )

    def generate(prompts: list[list[int]], batch_size: int) -> list[list[int]]:
        pieces = list(map(tokenizer.convert_ids_to_tokens, prompts))
        shared = {"max_batch_size": batch_size, "beam_size": setup.beams, "return_end_token": True}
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
    parser.add_argument(
        "--llama-server", metavar="PROGRAM", help="llama.cpp's, for --one-at-a-time"
    )
    parser.add_argument("--optimum-cli", metavar="PROGRAM", help="adds OpenVINO: a causal model")
    parser.add_argument("--no-ctranslate2", action="store_true")
    parser.set_defaults(device="cpu")
    arguments = parser.parse_args()
    server = arguments.llama_server
    setup, cores = bench.setup(arguments), len(os.sched_getaffinity(0))
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        with ProcessPoolExecutor(1, get_context("spawn")) as process:  # which frees the model
            conventions = process.submit(convert, setup, folder, bool(server)).result()
        peers = [
            Peer(
                f"CTranslate2, {replicas} x {threads} threads",
                partial(load, setup, folder, conventions, replicas, threads),
                BATCH_SIZES,
            )
            for replicas, threads in [(1, cores), (cores, 1)][: 1 if arguments.one_at_a_time else 2]
        ]
        peers = [] if arguments.no_ctranslate2 else peers
        if arguments.optimum_cli:
            openvino_peer.export(arguments.optimum_cli, setup, folder)
            client = partial(openvino_peer.load, setup, folder, conventions)
            peers.append(Peer("OpenVINO GenAI", client, (128,)))  # it schedules them itself
        if server:
            port = stack.enter_context(llama_cpp_peer.serving(server, folder, cores))
            client = partial(llama_cpp_peer.load, setup, conventions, port)
            peers.append(Peer("llama.cpp", client, (1,)))
        bench.run(arguments, peers)


if __name__ == "__main__":
    main()
