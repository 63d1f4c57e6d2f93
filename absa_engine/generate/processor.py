"""The constraint as one of transformers' logits processors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import LogitsProcessor

from absa_engine import _native
from absa_engine.core.request import Prompt
from absa_engine.grammar.constraints import Constraint

_Key = tuple[int, tuple[int, ...]]  # a prompt's number, and an answer so far


class ConstraintProcessor(LogitsProcessor):
    """Leaves each row the log-probs of its allowed tokens, normalised over those.

    A prompt's beams or samples lie side by side among the rows, as `generate` lays them out.
    """

    def __init__(self, prompts: Sequence[Prompt], constraint: str) -> None:
        self._prompts = prompts
        self._automata = [_automaton(prompt, constraint) for prompt in prompts]
        self._states: dict[_Key, int] = {}  # of the last call's rows
        self._first_ids: Tensor | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if not self._prompts or len(input_ids) % len(self._prompts):
            raise ValueError(f"Got {len(self._prompts)} texts for {len(input_ids)} rows.")
        first = self._first_ids
        is_new = first is None or not torch.equal(input_ids[:, : first.shape[1]], first)
        if first is None or is_new:
            self._first_ids = first = input_ids.clone()
        copies, states = len(input_ids) // len(self._prompts), dict[_Key, int]()
        allowed = torch.ones(scores.shape, dtype=torch.bool)
        for row, sequence in enumerate(input_ids.tolist()):
            prompt = self._prompts[number := row // copies]
            start = len(prompt.prefix) if prompt.source else first.shape[1]
            key = number, tuple(sequence[start:])
            states[key] = state = self._state(key)
            if len(sequence) < start:  # such as BART's <s>, or mBART's language
                tokens = torch.tensor([prompt.prefix[len(sequence)]])
            elif state == _native.NONE and is_new:
                raise ValueError(f"Row {row} of decoder_input_ids begins no allowed answer.")
            elif state in (_native.NONE, _native.FINISHED):
                continue
            elif (listed := self._automata[number].allowed(state)) is not None:
                tokens = torch.from_numpy(listed).long()
            else:
                continue
            allowed[row] = False
            allowed[row, tokens] = True
        self._states = states
        return self._restricted(scores, allowed.to(scores.device))

    def _state(self, key: _Key) -> int:
        number, answer = key
        known = self._states.get((number, answer[:-1])) if answer else None
        state = _native.START if known is None else known
        for token in answer if known is None else answer[-1:]:
            if state not in (_native.NONE, _native.FINISHED):
                state = self._automata[number].advance(state, token)
        return state

    def _restricted(self, scores: Tensor, allowed: Tensor) -> Tensor:
        """Where other processors have banned every allowed token, the constraint wins.

        It yields only to an end token that they force, as at the length limit.
        """
        kept, possible = scores.masked_fill(~allowed, -torch.inf), scores > -torch.inf
        is_stuck = ~(allowed & possible).any(1, keepdim=True)
        ends = sorted(self._prompts[0].grammar.vocabulary.end_tokens)
        must_end = (possible[:, ends].sum(1) == possible.sum(1)) & possible.any(1)
        otherwise = scores.where(must_end[:, None], torch.where(allowed, 0.0, -torch.inf))
        return otherwise.where(is_stuck, kept).log_softmax(-1)


def _automaton(prompt: Prompt, constraint: str) -> _native.Automaton:
    grammar = prompt.grammar
    if constraint == "none" or not grammar.is_blank(prompt.text):
        return Constraint(grammar, prompt.text, constraint).automaton
    [nothing] = grammar.prompter.answers([[]])  # is then the only answer
    targets = [*range(2, len(nothing) + 1), _native.FINISHED]
    first, *others = ({token: target} for token, target in zip(nothing, targets, strict=True))
    return _native.TableAutomaton([first, {}, *others])
