"""An engine whose model is a script, so that the right answer is known."""

from collections import defaultdict

import torch

from absa_engine.models.attention import Heads
from absa_engine.models.transformer import Transformer
from tests import builders


class ScriptedDecoder:
    """Keeps the tokens themselves in the cache, so a wrong slot shows as a wrong history."""

    blocks = (None,)
    heads = Heads(1, 1, 1, 1.0)
    dtype = torch.float64

    def __init__(self):
        self.runs = []  # the number of sequences in each step

    def __call__(self, batch, cache, rows):
        stored = cache.layers[0][:, 0, 0, 0]
        stored[batch.slots] = batch.tokens.double()
        self.runs.append(sum(len(group.keys) for group in batch.own.groups))
        histories = {}
        for group in batch.own.groups:
            for queries, keys, visible in zip(*group, strict=True):
                for query, count in zip(queries.tolist(), visible, strict=True):
                    histories[query] = stored[keys[:count]].long().tolist()
        return [histories[row] for row in rows.tolist()]


def scripted_engine(answers, family="llama", change_logits=None, **settings):
    """`answers` maps each whole answer, as text or as tuples, to its probability."""
    engine = builders.engine_for(model := builders.tiny_model(family), **settings)
    vocabulary, width = engine._grammar.vocabulary, model.config.vocab_size
    mass = defaultdict(lambda: defaultdict(float))
    for answer, probability in answers.items():
        text = answer if isinstance(answer, str) else engine.config.template.target_for(answer)
        tokens = builders.answer_tokens(vocabulary, text)
        for position, token in enumerate(tokens):
            mass[tuple(tokens[:position])][token] += probability
    prompt_end = vocabulary.encode([engine.config.template.prompt_for("x")])[0][-2:]

    def output(histories, tokens):
        logits = torch.full((len(histories), width), -40.0)
        logits[:, vocabulary.tokenizer.eos_token_id] = -30.0
        for row, history in zip(logits, histories, strict=True):
            start = next(i + 2 for i in range(len(history)) if history[i : i + 2] == prompt_end)
            for token, probability in mass[tuple(history[start:])].items():
                row[token] = torch.tensor(probability).log()
        if change_logits:
            change_logits(logits)
        return logits if tokens is None else logits[:, tokens]

    engine._weights = Transformer(ScriptedDecoder(), output, torch.device("cpu"), width)
    return engine
