"""The forward that every family shares. It never reads a tensor's values on the host."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from absa_engine.backends.base import Backend, Norm
from absa_engine.backends.batch import Arrays, AttentionSettings, Batch, Function, Indices, Runs
from absa_engine.backends.cache import KVCache
from absa_engine.kernels import Heads, Rotation
from absa_engine.models.layers import OutputLayer


@dataclass(frozen=True)
class CrossAttention:
    norm: Norm
    query: Function
    key_value: Function
    output: Function


@dataclass(frozen=True)
class Block:
    attention_norm: Norm
    query_key_value: Function
    attention_output: Function
    feed_forward_norm: Norm
    feed_forward: Function
    cross: CrossAttention | None = None
    head_norms: tuple[Norm, Norm] | None = None  # of queries and of keys


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder."""

    embed: Function
    blocks: Sequence[Block]
    final_norm: Norm
    heads: Heads
    dtype: torch.dtype
    # [2 * reach + 1, heads or 1], by key position minus query position, clamped to ±reach.
    position_bias: Callable[[], Tensor] | None = None
    rotary: Callable[[Tensor], Rotation] | None = None  # from positions
    add_positions: Callable[[Tensor, Tensor], Tensor] | None = None  # to the embeddings
    norm_first: bool = True

    def __call__(self, batch: Batch, cache: KVCache | None, rows: Tensor | None = None) -> Tensor:
        """The final hidden states of `rows`, or of every token."""
        query, key, dim, _ = self.heads
        bias = self.position_bias() if self.position_bias else None
        rotation = self.rotary(batch.positions) if self.rotary else None
        settings = partial(AttentionSettings, self.heads, self.dtype)
        attend = batch.self_attention(settings(query + 2 * key, bias, rotation))
        attend_source = batch.cross_attention(settings(query)) if batch.cross_attention else None
        x = self.embed(batch.tokens)
        x = (self.add_positions(x, batch.positions) if self.add_positions else x).float()
        update = None  # the last sublayer's output, until the next norm adds it to x
        for index, block in enumerate(self.blocks):
            if index == 0 and not self.add_positions:  # so far a row depends on its token alone
                heads = batch.by_token(partial(self._heads, block, update=None), x)
            else:
                heads = self._heads(block, x, update)
            if block.head_norms:
                parts = heads[:, :query], heads[:, query:-key]
                for part, norm in zip(parts, block.head_norms, strict=True):
                    part.copy_(norm(part.float()))
            pool = attend.store(heads, batch.slots, cache, index) if cache else heads[:, query:]
            # In the last block, the other tokens have only their keys and values to leave.
            kept = rows if index + 1 == len(self.blocks) else None
            if kept is not None:
                x = x.index_select(0, kept)
            attended = attend(heads, pool, kept)
            x, update = self._add(x, block.attention_output(attended), block.attention_norm)
            if (cross := block.cross) and attend_source:
                queries = self.split_heads(cross.query(self._read(x, update, cross.norm)))
                if kept is not None:
                    queries = queries.new_zeros(heads.shape[0], query, dim).index_copy_(
                        0, kept, queries
                    )
                attended = attend_source(queries, pool, kept)
                x, update = self._add(x, cross.output(attended), cross.norm)
            norm = block.feed_forward_norm
            x, update = self._add(x, block.feed_forward(self._read(x, update, norm)), norm)
        return self.final_norm(x, update)

    def split_heads(self, x: Tensor) -> Tensor:
        return x.to(self.dtype).contiguous().view(x.shape[0], -1, self.heads.dim)

    def _heads(self, block: Block, x: Tensor, update: Tensor | None) -> Tensor:
        return self.split_heads(block.query_key_value(self._read(x, update, block.attention_norm)))

    def _read(self, x: Tensor, update: Tensor | None, norm: Norm) -> Tensor:
        return norm(x, update) if self.norm_first else x.to(self.dtype)

    def _add(self, x: Tensor, update: Tensor, norm: Norm) -> tuple[Tensor, Tensor | None]:
        """The stream, and what is still to be added to it."""
        return (x, update) if self.norm_first else (norm(x, update).float(), None)


@dataclass(frozen=True)
class Transformer:
    backend: Backend
    decoder: Stack
    output_layer: OutputLayer
    encoder: Stack | None = None
    max_positions: int | None = None
    in_lockstep = False

    def new_cache(self) -> KVCache:
        decoder, backend = self.decoder, self.backend
        shape = (2 * decoder.heads.key, decoder.heads.dim)
        return backend.cache_class(len(decoder.blocks), shape, decoder.dtype, backend.device)

    def encode(self, runs: Runs, cache: KVCache) -> None:
        self.backend.run(self._encode, runs, cache, None)

    def forward(
        self, runs: Runs, cache: KVCache, rows: Indices, along: Arrays
    ) -> tuple[Tensor, list[Tensor]]:
        return self.backend.run(self.decoder, runs, cache, rows, along)

    def _encode(self, batch: Batch, cache: KVCache, rows: Tensor | None) -> Tensor:
        """Write the keys and values that cross-attention will read to the batch's slots."""
        assert self.encoder
        hidden = self.encoder(batch, None)
        for index, block in enumerate(self.decoder.blocks):
            assert block.cross
            cache.write(index, batch.slots, self.decoder.split_heads(block.cross.key_value(hidden)))
        return hidden
