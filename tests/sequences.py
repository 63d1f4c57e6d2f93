"""A model's forward, driven by hand on real lanes, with no loop and no strategy."""

import numpy as np
import torch

from absa_engine import _native, backends
from absa_engine.backends.batch import Runs
from absa_engine.models.families import build_backbone

CPU = torch.device("cpu")


def backend(weights="live", device=CPU, **options):
    return backends.backend_class(device)(device, weights, **options)


class Sequences:
    def __init__(self, model, weights="live", **options):
        self.model = build_backbone(model, backend(weights, model.device, **options))
        self.cache, self._has_encoder = self.model.new_cache(), model.config.is_encoder_decoder

    def start(self, *prompts):
        """A lane for each prompt, which the model has then read."""
        drafter = _native.SuffixDrafter(_native.Unconstrained([]), [], _native.AnswerMemory())
        parts = [(prompt, [0]) if self._has_encoder else ([], prompt) for prompt in prompts]
        lanes = [_native.Lane(self.cache.slots, *part, drafter, 1000, b"") for part in parts]
        self.feed({lane: [] for lane in lanes})
        return lanes

    @torch.no_grad()
    def feed(self, tokens_by_lane):
        """Append the tokens, and return each lane's next logits."""
        for lane, tokens in tokens_by_lane.items():
            lane.rewrite(lane.position, tokens)
        step = _native.Step([list(tokens_by_lane)], 0)
        self.cache.resize(self.cache.slots.extent)
        if len((sources := Runs(*step.encoder, causal=False)).tokens):
            self.model.encode(sources, self.cache)
        self.runs = Runs(*step.decoder)
        rows = np.concatenate([points.rows for points in step.choice_points])
        states, _ = self.model.forward(self.runs, self.cache, rows, [])
        return self.model.output_layer.logits(states)


def next_logits(model, prompt, answer, weights="live"):
    sequences = Sequences(model, weights)
    [lane] = sequences.start(prompt)
    return sequences.feed({lane: answer})[0]
