"""llama.cpp's server as a contender, for LLaMA models with a byte-level BPE tokenizer."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from absa_engine.benchmarking.peer_processes import Extract
from absa_engine.benchmarking.peers import Setup, peer
from absa_engine.grammar.prompts import Conventions

HOST = "127.0.0.1"
FILE = "model.gguf"


def write_gguf(model: Any, tokenizer: Any, folder: Path) -> None:
    """In fp32. Prompts are sent as token ids, so the tokenizer only has to load."""
    import gguf

    config, writer = model.config, gguf.GGUFWriter(folder / FILE, "llama")
    if config.model_type != "llama":
        raise ValueError("The llama.cpp peer takes LLaMA models only.")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("default")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbours, where transformers pairs the two halves of a head.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(str(names.get_name(name, [".weight"])), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def serving(program: str, folder: Path, threads: int) -> Iterator[int]:
    """Start a server of our own on a free port, which is yielded."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    settings = f"--host {HOST} --port {port} -t {threads} -np 1 -c 2048 --cache-ram 0 --log-disable"
    with subprocess.Popen([program, "-m", folder / FILE, *settings.split()]) as server:
        try:
            while not _is_ready(port):
                if server.poll() is not None:
                    raise OSError(f"{program} ended with status {server.returncode}.")
                time.sleep(0.2)
            yield port
        finally:
            server.terminate()


def _is_ready(port: int) -> bool:
    with suppress(ConnectionError):
        (connection := HTTPConnection(HOST, port)).request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def load(setup: Setup, conventions: Conventions, port: int) -> Extract:
    greedy = {"samplers": ["top_k"], "top_k": 1, "n_predict": setup.max_new_tokens}

    def answer(prompt: list[int]) -> list[int]:
        request = json.dumps({"prompt": prompt, "return_tokens": True, **greedy})
        (connection := HTTPConnection(HOST, port)).request("POST", "/completion", request)
        return json.load(connection.getresponse())["tokens"]

    grammar = setup.grammar(conventions.end_tokens)
    return peer(grammar, lambda prompts, _: list(map(answer, prompts)), conventions)
