"""Any other Hugging Face model, through its own forward and its own cache.

Nothing can be assumed about such a model's padding or masks. So it is called as `model.generate`
calls it for one row: on the whole prompt, and then on one token at a time. Our cache holds the
tokens themselves, from which a sequence that was rolled back is computed again.
"""

from collections import Counter
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers.generation.utils import ALL_CACHE_NAMES

from absa_engine.backends.base import Backend
from absa_engine.backends.batch import Arrays, Indices, Runs
from absa_engine.backends.cache import KVCache
from absa_engine.models.layers import OutputLayer


class _Run(NamedTuple):
    length: int
    prompt_length: int
    slots: list[int]  # of the whole sequence
    source: list[int]

    @property
    def slot_before(self) -> int:
        """Of the last token that the model has seen, or -1."""
        return self.slots[-self.length - 1] if len(self.slots) > self.length else -1


class _Past(NamedTuple):
    """What the model remembers of one sequence, as arguments of its forward."""

    length: int  # in tokens
    cache: dict[str, Any]  # empty before the first call, and for a model that has none
    encoded: dict[str, Any]


_NO_PAST = _Past(0, {}, {})


class GenericModel:
    checks_drafts = False  # each token costs a forward, so a draft would save nothing
    output_layer = OutputLayer(lambda logits: logits, weights=None)

    def __init__(self, model: Any, backend: Backend) -> None:
        self._model, self.backend = model, backend
        self.max_positions = getattr(
            model.config.get_text_config(), "max_position_embeddings", None
        )
        self._pasts: dict[int, _Past] = {}  # by the slot of their last token

    def new_cache(self) -> KVCache:
        self._pasts = {}
        return KVCache(1, (), torch.int64, self.backend.device)

    def encode(self, runs: Runs, cache: KVCache) -> None:
        cache.write(0, self.backend.upload(runs.slots), self.backend.upload(runs.tokens))
        rewritten = set(runs.slots.tolist())
        self._pasts = {
            slot: past
            for slot, past in self._pasts.items()
            if slot not in rewritten and cache.slots.holds(slot)
        }

    def forward(
        self, runs: Runs, cache: KVCache, rows: Indices, along: Arrays
    ) -> tuple[Tensor, list[Tensor]]:
        self.encode(runs, cache)
        unpacked, wanted, logits, end = _unpacked(runs), set(rows.tolist()), {}, 0
        heirs = Counter(run.slot_before for run in unpacked)
        for run in unpacked:
            past, end = self._take_past(run, heirs), end + run.length
            for row in filter(wanted.__contains__, range(end - run.length, end)):
                logits[row], past = self._read(run, len(run.slots) - end + row + 1, past, cache)
            if past.cache:
                self._pasts[run.slots[past.length - 1]] = past
        return torch.stack([logits[row] for row in rows.tolist()]), self.backend.upload_all(along)

    def _take_past(self, run: _Run, heirs: Counter[int]) -> _Past:
        """A forward changes its past, so forks get copies, and only the last the original."""
        heirs[slot := run.slot_before] -= 1
        past = self._pasts.get(slot, _NO_PAST)
        if past.length < run.prompt_length:
            return _NO_PAST
        if heirs[slot]:
            return past._replace(cache=deepcopy(past.cache))
        return self._pasts.pop(slot, _NO_PAST)

    def _read(self, run: _Run, length: int, past: _Past, cache: KVCache) -> tuple[Tensor, _Past]:
        """The logits after the first `length` tokens of the run's sequence."""
        tokens = _tokens_in(run.slots, cache)
        if run.source and not past.encoded:
            source = _with_mask(_tokens_in(run.source, cache))
            encoded = {"encoder_outputs": self._model.get_encoder()(**source)}
            past = past._replace(encoded=encoded | {"attention_mask": source["attention_mask"]})
        while True:
            if past.cache:
                start, end = past.length, past.length + 1
            else:
                start, end = 0, length if past.length else min(run.prompt_length, length)
            new = tokens[:, start:end]
            if run.source:
                inputs = past.encoded | {"decoder_input_ids": new}
            else:  # beside a cache, models differ on how long a mask is
                inputs = {"input_ids": new} if past.cache else _with_mask(new)
            output = self._model(**inputs, **past.cache, use_cache=True)
            past = _Past(end, _cache_in(output), past.encoded)
            if end == length:
                # Cloned, or the row would keep its whole sequence's logits alive.
                return output.logits[0][-1].clone(), past


def _unpacked(runs: Runs) -> list[_Run]:
    def tables(slots: Indices, counts: Indices) -> list[list[int]]:
        return [table.tolist() for table in np.split(slots, counts.cumsum()[:-1])]

    keys = tables(runs.key_slots, runs.key_counts)
    sources = tables(runs.source_slots, runs.source_counts)
    return list(map(_Run, runs.lengths.tolist(), runs.prompt_lengths.tolist(), keys, sources))


def _tokens_in(slots: list[int], cache: KVCache) -> Tensor:
    """[1, slots]"""
    return cache.layers[0][None, slots]


def _with_mask(tokens: Tensor) -> dict[str, Tensor]:
    """Without one, some models take a pad token in the text for padding."""
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}


def _cache_in(output: Any) -> dict[str, Any]:
    """Its name depends on the model and on the version of transformers."""
    held = vars(output)
    name = next((name for name in ALL_CACHE_NAMES if held.get(name) is not None), None)
    return {name: held[name]} if name else {}
