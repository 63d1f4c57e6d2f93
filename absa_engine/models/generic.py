"""Any other Hugging Face model, through its own forward and its own cache.

Little can be assumed about such a model's masks and positions. So it is called as `model.generate`
calls it: on a batch of prompts, and then on one more token of each. Sequences that start together
stay together, as a cohort. Our cache holds the tokens themselves, from which a sequence that was
rolled back starts again in a new cohort.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from absa_engine.backends.attention import Keys
from absa_engine.backends.base import Backend
from absa_engine.backends.batch import Arrays, Indices, Runs
from absa_engine.backends.cache import KVCache
from absa_engine.models.layers import OutputLayer
from absa_engine.models.own_forward import Cohort, OwnForward, Padded


class GenericModel:
    in_lockstep = True
    output_layer = OutputLayer(lambda logits: logits, weights=None)

    def __init__(self, model: Any, backend: Backend) -> None:
        self.own_forward, self.backend = OwnForward(model, backend.device), backend
        self.max_positions = self.own_forward.max_positions
        # The cohort and the row of each sequence in the last step, by the slot of its last token.
        self._rows: dict[int, tuple[Cohort, int]] = {}

    def new_cache(self) -> KVCache:
        self._rows = {}
        return KVCache(1, (), torch.int64, self.backend.device)

    def encode(self, runs: Runs, cache: KVCache) -> None:
        cache.write(0, *self.backend.upload_all([runs.slots, runs.tokens]))

    def forward(
        self, runs: Runs, cache: KVCache, rows: Indices, along: Arrays
    ) -> tuple[Tensor, list[Tensor]]:
        self.encode(runs, cache)
        lasts = runs.lengths.cumsum() - 1
        last_slots, order, logits = runs.slots[lasts].tolist(), list[int](), []
        for members, cohort, of_members in self._advance(runs, cache):
            self._rows |= {last_slots[run]: (cohort, row) for row, run in enumerate(members)}
            order += members
            logits.append(of_members)
        wanted = self.backend.upload(np.argsort(order)[lasts.searchsorted(rows)])
        return torch.cat(logits).index_select(0, wanted), self.backend.upload_all(along)

    def _advance(self, runs: Runs, cache: KVCache) -> Iterator[tuple[list[int], Cohort, Tensor]]:
        """One forward for each cohort. Yields its runs, and their next logits."""
        known, self._rows = self._rows, {}
        for slot in runs.slots.tolist():  # it has been freed since, and serves another sequence
            known.pop(slot, None)
        going_on, starting = defaultdict[Cohort, dict[int, int]](dict), []
        ends = runs.key_counts.cumsum().tolist()
        for run, (length, count) in enumerate(zip(runs.lengths, runs.key_counts, strict=True)):
            if length == 1 < count and (found := known.get(runs.key_slots[ends[run] - 2])):
                going_on[found[0]][run] = found[1]
            else:
                starting.append(run)
        last_tokens = runs.tokens[runs.lengths.cumsum() - 1]
        for cohort, rows in going_on.items():
            if cohort.keep(list(rows.values())):
                tokens = self.backend.upload(last_tokens[list(rows), None])
                yield list(rows), cohort, self.own_forward.extend(cohort, tokens)
            else:
                starting += rows

        by_length = defaultdict[int, list[int]](list)
        for run in starting:
            by_length[0 if self.own_forward.pads_left else runs.key_counts[run]].append(run)
        for members in by_length.values():
            sequences = self._tokens(runs.key_slots, runs.key_counts, members, cache, left=True)
            sources = None
            if len(runs.source_slots):
                sources = self._tokens(runs.source_slots, runs.source_counts, members, cache)
            yield members, *self.own_forward.start(sequences, sources)

    def _tokens(
        self, slots: Indices, counts: Indices, runs: list[int], cache: KVCache, left: bool = False
    ) -> Padded:
        table = Keys(counts, counts, slots, causal=False).table()[runs, : counts[runs].max()]
        is_real = np.arange(table.shape[1]) < counts[runs, None]
        if left:
            table[is_real[:, ::-1]], is_real = table[is_real], is_real[:, ::-1]
        index, mask = self.backend.upload_all([table, is_real.astype(np.int64)])
        return Padded(cache.layers[0][index], mask, has_padding=not is_real.all())
