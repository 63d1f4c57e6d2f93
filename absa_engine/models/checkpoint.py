"""Finds a checkpoint's files and loads its weights."""

import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging

from absa_engine.models.families import check_family, unwrap

DEFAULT_MODEL = Path(__file__).parent.parent / "default_model"
_DTYPES = {
    name: dtype
    for dtype, names in [
        (torch.float32, ("float32", "fp32")),
        (torch.bfloat16, ("bfloat16", "bf16")),
        (torch.float16, ("float16", "fp16")),
    ]
    for name in (*names, dtype)
}


class Checkpoint:
    """A full model or a PEFT adapter, in a folder or on the Hugging Face Hub."""

    def __init__(self, name: str | Path | None) -> None:
        self.name = str(DEFAULT_MODEL if name is None else Path(name).expanduser())
        self._is_adapter = self.file("adapter_config.json") is not None
        if not self._is_adapter and not self.file("config.json"):
            raise ValueError(self._not_found())

    def file(self, name: str) -> Path | None:
        try:
            path = cached_file(self.name, name, _raise_exceptions_for_missing_entries=False)
        except (OSError, ValueError) as error:
            raise ValueError(self._not_found()) from error
        return Path(path) if path else None

    def load_tokenizer(self) -> Any:
        has_own = self.file("tokenizer_config.json") or not self._is_adapter
        return AutoTokenizer.from_pretrained(self.name if has_own else self._base().name)

    def load_model(
        self, device: str | torch.device | None = None, dtype: str | torch.dtype = "float32"
    ) -> Any:
        """The transformers model in evaluation mode, with any adapter merged into it."""
        if dtype not in _DTYPES:
            raise ValueError(f"Unknown dtype {dtype!r}. Choose float32, bfloat16 or float16.")
        target = _resolve_device(device)
        # Layers draw random weights before the stored ones replace them.
        with torch.random.fork_rng(devices=[]):
            model = self._load_merged(_DTYPES[dtype])
        return model.to(target).eval()

    def _load_merged(self, dtype: torch.dtype) -> Any:
        if not self._is_adapter:
            config = AutoConfig.from_pretrained(self.name)
            check_family(config.model_type)
            loader = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
            return loader.from_pretrained(self.name, dtype=dtype)
        from peft import PeftModel

        base = self._base()._load_merged(dtype)
        adapted = PeftModel.from_pretrained(base, self.name, torch_device="cpu")
        unwrap(adapted)
        with warnings.catch_warnings():
            # Flan-T5's config claims a tie that its weights never had. We read lm_head itself.
            warnings.filterwarnings("ignore", "Input and output embeddings are no longer tied")
            return adapted.merge_and_unload()

    def _base(self) -> "Checkpoint":
        from peft import PeftConfig

        base = PeftConfig.from_pretrained(self.name).base_model_name_or_path
        if not base:
            raise ValueError(f"The adapter {self.name} does not name its base model.")
        return Checkpoint(base)

    def _not_found(self) -> str:
        return (
            f"Cannot find the model {self.name!r}. Give a folder that holds config.json or "
            "adapter_config.json, or the id of a model that the Hugging Face Hub can serve you."
        )


def silence_loading() -> None:
    """For processes of our own: loading should not bury a command's output in notices."""
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    # PEFT imports bitsandbytes for any adapter, which then reports on kernels that we never call.
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)


def _resolve_device(device: str | torch.device | None) -> torch.device:
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"Cannot use the device {device!r}: {cause}") from None
