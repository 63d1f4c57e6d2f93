"""An engine whose model is a script, so that the right answer is known."""

from collections import defaultdict

import numpy as np
import torch

from absa_engine.benchmarking.scripted import ScriptedModel
from absa_engine.core import draws
from tests import builders, reference
from tests.sequences import backend


class Script:
    """Answers each prompt with given probabilities."""

    def __init__(self, config, end_token, change_logits):
        self.config, self._end_token, self._change_logits = config, end_token, change_logits
        self._mass = defaultdict(lambda: defaultdict(lambda: defaultdict(float)))

    def add(self, prompt_end, tokens, probability):
        for position, token in enumerate(tokens):
            self._mass[tuple(prompt_end)][tuple(tokens[:position])][token] += probability

    def __call__(self, source, read):
        return self.next_logits(source + read[bool(source) :])

    def next_logits(self, history):
        logits = torch.full((self.config.vocab_size,), -40.0)
        logits[self._end_token] = -30.0
        for end, mass in self._mass.items():
            for at in range(len(end), len(history) + 1):
                if tuple(history[at - len(end) : at]) == end:
                    for token, probability in mass[tuple(history[at:])].items():
                        logits[token] = torch.tensor(probability).log()
                    break
        if self._change_logits:
            self._change_logits(logits)
        return logits


def scripted_engine(answers, family="llama", change_logits=None, by_view=(), **settings):
    """`answers` maps each whole answer, as text or as tuples, to its probability.

    `by_view` holds other such mappings, for other orders of the elements.
    """
    engine = builders.engine_for(model := builders.tiny_model(family), **settings)
    vocabulary, own = engine.runtime.grammar.vocabulary, engine.config.template.order
    script = Script(model.config, vocabulary.tokenizer.eos_token_id, change_logits)
    for order, table in {own: answers, **dict(by_view)}.items():
        grammar = engine.runtime.grammar.reordered(order)
        one, other = grammar.prompter.prompts(["a", "b c"], engine.runtime.conventions)
        shared = next(n for n in range(len(one)) if one[-n - 1] != other[-n - 1])
        for answer, probability in table.items():
            text = answer if isinstance(answer, str) else grammar.template.target_for(answer)
            script.add(one[-shared:], builders.answer_tokens(vocabulary, text), probability)
    engine.runtime.loop = ScriptedModel(script, backend()).in_a_loop()
    return engine


def scripted_like(model):
    """An engine whose every logit comes from a forward of the model without a cache."""

    def script(source, read):
        return reference.next_logits(model, source or read, [], read)

    engine = builders.engine_for(model)
    engine.runtime.loop = ScriptedModel(script, backend()).in_a_loop()
    return engine


def fix_draws(monkeypatch, numbers):
    """Each sample draws its own number at every position. Under top-k, low picks the likeliest."""
    pairs = [[one, one] for one in numbers]
    monkeypatch.setattr(draws, "uniform", lambda keys, _: np.float32([pairs] * len(keys)))
