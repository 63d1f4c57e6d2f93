"""Calls a Hugging Face model's own forward, on a batch that shares one of its caches."""

import inspect
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from transformers.generation.utils import ALL_CACHE_NAMES

from absa_engine.models.sharding import check_no_tensor_parallelism, is_sharded
from absa_engine.models.wrappers import module_to_call, unwrap

# What a rank wants of a sharded model next. The highest wish is served first.
_NOTHING, _EXTEND, _START = range(3)


class Padded(NamedTuple):
    tokens: Tensor  # [rows, columns]
    mask: Tensor  # likewise; 0 on padding
    has_padding: bool


@dataclass(eq=False)
class Cohort:
    """What the model remembers of sequences that take their steps together."""

    size: int
    cache: dict[str, Any]  # as an argument of the forward; empty for a model that has none
    mask: Tensor | None  # of the sources, or else of the sequences if they are padded
    encoded: Any = None  # the encoder's output

    def keep(self, rows: list[int]) -> bool:
        """Go on with these rows, which may repeat. Returns whether the model's cache can."""
        cache = next(iter(self.cache.values()), None)
        if rows == list(range(self.size)):
            return cache is not None
        if not hasattr(cache, "reorder_cache"):
            return False
        cache.reorder_cache(index := torch.tensor(rows))  # type: ignore[union-attr]
        self.size, self.mask = len(rows), None if self.mask is None else self.mask[index]
        if self.encoded is not None:
            states = self.encoded.last_hidden_state[index]
            self.encoded = type(self.encoded)(last_hidden_state=states)
        return True


class OwnForward:
    """Under FSDP or ZeRO-3 each forward gathers weights from all ranks. So a rank that has less to
    decode makes idle forwards beside the others' real ones, until `wait_for_ranks` returns."""

    def __init__(self, model: Any, device: torch.device) -> None:
        check_no_tensor_parallelism(model)
        self._model, self._device, inner = module_to_call(model), device, unwrap(model)
        config, parameters = inner.config, inspect.signature(type(inner).forward).parameters
        self.max_positions = getattr(config.get_text_config(), "max_position_embeddings", None)
        self._encoder = inner.get_encoder() if config.is_encoder_decoder else None
        self.pads_left = self._encoder is None and "position_ids" in parameters
        self._options: dict[str, Any] = {"use_cache": True}
        self._options |= {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._is_sharded, self._latest = is_sharded(self._model), Cohort(0, {}, None)

    def start(self, sequences: Padded, sources: Padded | None) -> tuple[Cohort, Tensor]:
        """A new cohort, and the logits after each sequence."""
        self._agree_on(_START)
        return self._start(sequences, sources)

    def extend(self, cohort: Cohort, tokens: Tensor) -> Tensor:
        """The logits after one more token of each sequence, [rows, 1]."""
        self._agree_on(_EXTEND)
        return self._extend(cohort, tokens)

    def wait_for_ranks(self) -> None:
        self._agree_on(_NOTHING)

    def _agree_on(self, wish: int) -> None:
        while self._is_sharded:
            highest = torch.tensor(wish, device=self._device)
            torch.distributed.all_reduce(highest, torch.distributed.ReduceOp.MAX)
            if highest == wish:
                return
            if highest == _START:
                one = Padded(highest.new_ones(1, 1), highest.new_ones(1, 1), has_padding=False)
                self._start(one, None if self._encoder is None else one)
            else:
                latest = self._latest
                self._extend(deepcopy(latest), highest.new_ones(latest.size, 1))
                self._latest = latest

    def _start(self, sequences: Padded, sources: Padded | None) -> tuple[Cohort, Tensor]:
        tokens, mask, has_padding = sequences
        if sources is None:
            cohort = Cohort(len(tokens), {}, mask if has_padding else None)
            # Without a mask, some models take a pad token in the text for padding.
            inputs = {"input_ids": tokens, "attention_mask": mask}
            if has_padding:
                inputs["position_ids"] = (mask.cumsum(1) - 1).clamp_min(0)
            return cohort, self._call(cohort, inputs)
        cohort = Cohort(len(tokens), {}, sources.mask)
        inputs = {"input_ids": sources.tokens, "attention_mask": sources.mask}
        # The encoder is not called by itself, as a sharded model gathers weights at its root.
        assert self._encoder is not None
        with self._encoder.register_forward_hook(lambda *call: setattr(cohort, "encoded", call[2])):
            return cohort, self._call(cohort, inputs | {"decoder_input_ids": tokens})

    def _extend(self, cohort: Cohort, tokens: Tensor) -> Tensor:
        if self._encoder is not None:
            source = {"encoder_outputs": cohort.encoded, "attention_mask": cohort.mask}
            return self._call(cohort, source | {"decoder_input_ids": tokens})
        if cohort.mask is None:  # beside a cache, models differ on how long a mask is
            return self._call(cohort, {"input_ids": tokens})
        inputs = {"input_ids": tokens, "position_ids": cohort.mask.sum(1, keepdim=True)}
        cohort.mask = F.pad(cohort.mask, (0, 1), value=1)
        return self._call(cohort, inputs | {"attention_mask": cohort.mask})

    def _call(self, cohort: Cohort, inputs: dict[str, Any]) -> Tensor:
        output = self._model(**inputs, **cohort.cache, **self._options)
        # The cache's name depends on the model and on the version of transformers.
        names = [name for name in ALL_CACHE_NAMES if vars(output).get(name) is not None]
        cohort.cache, self._latest = {name: vars(output)[name] for name in names[:1]}, cohort
        return output.logits[:, -1].to(self._device)
