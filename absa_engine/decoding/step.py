"""The device's part of a step. It takes index tensors, and returns each row's choice."""

from typing import NamedTuple

import torch
from torch import Tensor

from absa_engine.decoding.strategy import Needs
from absa_engine.decoding.trace import NO_TRACE, Trace
from absa_engine.kernels import Edges, advance, sample, select
from absa_engine.models.backbone import Backbone
from absa_engine.models.batch import Batch
from absa_engine.models.cache import KVCache


class Part(NamedTuple):
    """Neighbouring rows of a step that are all constrained, or all free."""

    size: int
    edges: Edges | None = None
    restricted: bool = False  # logits are computed for the edges alone
    targets: Tensor | None = None  # the state after each edge
    draws: Tensor | None = None


class Step(NamedTuple):
    batch: Batch
    rows: Tensor  # the packed tokens after which the model has a choice
    parts: list[Part]


def device_step(
    model: Backbone, cache: KVCache, step: Step, needs: Needs, trace: Trace = NO_TRACE
) -> list[dict[str, Tensor]]:
    """Forward, cache write, selection and advance. Each part gets its rows' results by name."""
    hidden = model.forward(step.batch, cache, step.rows).split([part.size for part in step.parts])
    results = []
    for states, part in zip(hidden, step.parts, strict=True):
        logits = model.output(states, part.edges if part.restricted else None)
        with trace.phase("select"):
            results.append(_choose(logits, part, needs))
    return results


def _choose(logits: Tensor, part: Part, needs: Needs) -> dict[str, Tensor]:
    edges, own = part.edges, None
    if edges and part.restricted:  # all rows read the same logits, each its own stretch
        own, logits = edges.columns, logits.expand(part.size, -1)
        edges = edges._replace(columns=torch.arange(len(own), device=own.device))

    def tokens(columns: Tensor) -> Tensor:
        return columns if own is None else own[columns].where(columns >= 0, -1)

    top = select(logits, edges, needs.top_tokens, needs.whole_row_entropy)
    result = {"entropy": top.entropy, "tokens": tokens(top.columns), "log_probs": top.log_probs}
    if edges and part.targets is not None:
        result["state"] = advance(edges, part.targets, top.columns[:, 0])
    if needs.sampler and part.draws is not None:
        columns, log_probs = sample(logits, edges, part.draws, needs.sampler)
        result |= {"drawn_tokens": tokens(columns), "drawn_log_probs": log_probs}
    return result
