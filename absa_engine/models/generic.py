"""Any other Hugging Face model, through its own forward.

Nothing can be assumed about such a model's cache or padding. So our cache holds the tokens
themselves, and each sequence is run alone and from its start. That is slow, and always right.
"""

from typing import Any

import torch
from torch import Tensor

from absa_engine.kernels import Edges
from absa_engine.models.batch import Batch
from absa_engine.models.cache import KVCache
from absa_engine.models.plan import Plan


class GenericModel:
    def __init__(self, model: Any) -> None:
        self._model = model
        self.device: torch.device = model.device
        self.max_positions = getattr(
            model.config.get_text_config(), "max_position_embeddings", None
        )

    def new_cache(self) -> KVCache:
        return KVCache(1, (), torch.int64, self.device)

    def encode(self, batch: Batch, cache: KVCache) -> None:
        cache.layers[0][batch.slots] = batch.tokens

    def forward(self, batch: Batch, cache: KVCache, rows: Tensor) -> Tensor:
        self.encode(batch, cache)
        sources = _sequences(batch.cross, cache) if batch.cross else {}
        wanted = rows.tolist()
        logits: dict[int, Tensor] = {}
        for (first, last), tokens in _sequences(batch.own, cache).items():
            if sources:
                inputs = {"input_ids": sources[first, last], "decoder_input_ids": tokens}
            else:
                inputs = {"input_ids": tokens}
            mask = torch.ones_like(inputs["input_ids"])
            output = self._model(**inputs, attention_mask=mask, use_cache=False).logits[0]
            # Cloned, or each row would keep its whole sequence's logits alive.
            logits |= {
                row: output[row - last - 1].clone() for row in wanted if first <= row <= last
            }
        return torch.stack([logits[row] for row in wanted])

    def output(self, states: Tensor, edges: Edges | None) -> Tensor:
        return states if edges is None else states[edges.rows(), edges.columns]


def _sequences(plan: Plan, cache: KVCache) -> dict[tuple[int, int], Tensor]:
    """The tokens, [1, length], that each run's last query sees, by its first and last rows."""
    return {
        (int(queries[0]), int(queries[-1])): cache.layers[0][keys[None, : int(visible[-1])]]
        for group in plan.groups
        for queries, keys, visible in zip(*group, strict=True)
    }
