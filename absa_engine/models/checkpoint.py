"""Finds a checkpoint's files and loads its weights."""

import logging
import os
import re
import warnings
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    BitsAndBytesConfig,
    PreTrainedTokenizerFast,
)
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from absa_engine import backends
from absa_engine.backends.devices import resolve_device, restoring_random_state
from absa_engine.models.wrappers import check_adapters, other_peft_methods

DEFAULT_MODEL = Path(__file__).parent.parent / "default_model"
_EMBEDDING = re.compile(r"\.(shared|embed_tokens|lm_head)(\.base_layer)?\.weight$")
_TOKENIZER_FILES = (
    *("tokenizer.json", "vocab.json"),
    *("spiece.model", "sentencepiece.bpe.model", "tokenizer.model"),
)
_MODEL_FILES = ("*.safetensors", "*.bin", "*config.json", "absa_engine.json")
_DTYPES = {
    name: dtype
    for dtype, names in [
        (torch.float32, ("float32", "fp32")),
        (torch.bfloat16, ("bfloat16", "bf16")),
        (torch.float16, ("float16", "fp16")),
    ]
    for name in (*names, dtype)
}


def stored_tokenizer(model: Any) -> Any:
    """The one that lies beside the model's weights, or None. It downloads nothing.

    Only drafts may rely on it, since the caller may tokenise otherwise.
    """
    with suppress(Exception):  # the tokenizers library raises nothing narrower
        if file := cached_file(model.name_or_path, "tokenizer.json", local_files_only=True):
            return PreTrainedTokenizerFast(tokenizer_file=file)
    return None


class Checkpoint:
    """A full model or a PEFT adapter, in a folder or on the Hugging Face Hub."""

    def __init__(self, name: str | Path | None, revision: str | None = None) -> None:
        name = DEFAULT_MODEL if name is None else name
        # On Windows, a Path would spell a Hub id with a backslash.
        written = name if isinstance(name, str) else name.as_posix()
        self.name, self.revision = os.path.expanduser(written), revision  # noqa: PTH111
        self.is_adapter = self.file("adapter_config.json") is not None
        if not self.is_adapter and not self.file("config.json"):
            raise ValueError(self._not_found())

    def file(self, name: str) -> Path | None:
        try:
            path = cached_file(
                self.name, name, revision=self.revision, _raise_exceptions_for_missing_entries=False
            )
        except (OSError, ValueError) as error:
            raise ValueError(self._not_found()) from error
        return Path(path) if path else None

    def fingerprint(self) -> str:
        """Changes when the checkpoint is retrained or calibrated."""
        folder = Path(self.name)
        files = sorted(path for kind in _MODEL_FILES for path in folder.glob(kind))
        stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        return repr(stamps or self.name)

    @cached_property
    def tokenizer(self) -> Any:
        # Given a folder without these, transformers makes up a tokenizer that knows no words.
        if any(map(self.file, _TOKENIZER_FILES)):
            return AutoTokenizer.from_pretrained(self.name, revision=self.revision)
        if self.is_adapter:
            return self._base().tokenizer
        raise ValueError(f"{self.name} has no tokenizer. Add it with tokenizer.save_pretrained.")

    def load_model(
        self,
        device: str | torch.device | None = None,
        dtype: str | torch.dtype | None = None,
        quantize: str | None = None,
    ) -> Any:
        """The model in evaluation mode. An adapter is merged into it, where that is exact."""
        if dtype is not None and dtype not in _DTYPES:
            raise ValueError(f"Unknown dtype {dtype!r}. Choose float32, bfloat16 or float16.")
        target = resolve_device(device)
        chosen = _DTYPES[dtype] if dtype else backends.backend_class(target).default_dtype
        # With a device map, each weight goes straight from the file to the device.
        options: dict[str, Any] = {"dtype": chosen or self._stored_dtype(), "device_map": target}
        if quantize is not None:
            options["quantization_config"] = _quantization(quantize, options["dtype"])
        with restoring_random_state(target):  # initialising layers draws random numbers
            return self._load(options).eval()

    def _stored_dtype(self) -> torch.dtype:
        if self.is_adapter:
            return self._base()._stored_dtype()
        return AutoConfig.from_pretrained(self.name, revision=self.revision).dtype or torch.float32

    def _load(self, options: dict[str, Any]) -> Any:
        try:
            return self._load_adapter(options) if self.is_adapter else self._load_whole(options)
        except (SafetensorError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:300]
            raise ValueError(f"Cannot load the weights of {self.name}: {cause}") from error

    def _load_whole(self, options: dict[str, Any]) -> Any:
        config = AutoConfig.from_pretrained(self.name, revision=self.revision)
        loader = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
        model, report = loader.from_pretrained(
            self.name, revision=self.revision, output_loading_info=True, **options
        )
        if missing := sorted(report["missing_keys"]):
            raise ValueError(f"{self.name} lacks {len(missing)} weights, such as {missing[0]}.")
        return model

    def _load_adapter(self, options: dict[str, Any]) -> Any:
        from peft import PeftModel, load_peft_weights

        base = self._base()._load(options)
        # An adapter trained with added tokens brings embeddings of their size.
        for name, weight in load_peft_weights(self.name, device="cpu").items():
            if _EMBEDDING.search(name) and len(weight) != base.config.vocab_size:
                base.resize_token_embeddings(len(weight), mean_resizing=False)
        self._restore_end_token(base.generation_config)
        adapted = PeftModel.from_pretrained(base, self.name, torch_device="cpu")
        check_adapters(adapted)
        # Quantised weights would round an adapter away, and a layer may have no bias to add to.
        has_bias = getattr(adapted.active_peft_config, "lora_bias", False)
        if getattr(base, "is_quantized", False) or has_bias or other_peft_methods(adapted):
            return adapted
        _untie_adapted_weights(base)
        with warnings.catch_warnings():
            # We read lm_head itself, whatever the config says of it.
            warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")
            return adapted.merge_and_unload()

    def _restore_end_token(self, generation: Any) -> None:
        """Trainer adds the tokenizer's end token to the model's, but no adapter saves it."""
        if any(map(self.file, ("absa_engine.json", "training_args.bin"))):
            listed, trained = generation.eos_token_id, self.tokenizer.eos_token_id
            listed = [listed] if isinstance(listed, int) else list(listed or ())
            if trained not in (None, *listed):
                generation.eos_token_id = [*listed, trained]

    def _base(self) -> "Checkpoint":
        from peft import PeftConfig

        config = PeftConfig.from_pretrained(self.name)
        if not config.base_model_name_or_path:
            raise ValueError(f"The adapter {self.name} does not name its base model.")
        return Checkpoint(config.base_model_name_or_path, config.revision)

    def _not_found(self) -> str:
        revision = f" at revision {self.revision}" if self.revision else ""
        return (
            f"Cannot find the model {self.name!r}{revision}. Give a folder that holds config.json "
            "or adapter_config.json, or the id of a model that the Hugging Face Hub can serve you."
        )


def _untie_adapted_weights(model: Any) -> None:
    """Merging changes a weight in place, and so would change every layer that shares it."""
    named = model.named_parameters(remove_duplicate=False)
    users = Counter(weight.data_ptr() for _, weight in named)
    for adapter in model.modules():
        layer = adapter._modules.get("base_layer")
        if hasattr(layer, "weight") and users[layer.weight.data_ptr()] > 1:
            adapter.base_layer = deepcopy(layer)


def silence_loading() -> None:
    """Hide loading notices and progress bars. Global, so only for the CLI and our workers."""
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    # PEFT imports bitsandbytes for any adapter, which then reports on kernels that we never call.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)


def _quantization(name: str, dtype: torch.dtype) -> Any:
    if name not in ("nf4", "int8"):
        raise ValueError(f"Unknown quantize {name!r}. Choose nf4 or int8.")
    if not find_spec("bitsandbytes"):
        raise ValueError("Quantised weights need bitsandbytes: pip install bitsandbytes")
    if name == "int8":
        return BitsAndBytesConfig(load_in_8bit=True)
    return BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
    )
