"""The next logits for a search that runs elsewhere, a position at a time.

Lanes do not wait for that search. They run ahead along the likeliest tokens and their drafts, and
keep the logits that they pass. If the search picks another token, the lane is rolled back.
"""

import math
from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from absa_engine._native import Lane, SuffixDrafter, Unconstrained
from absa_engine.core.runner import Runner
from absa_engine.core.strategy import Needs
from absa_engine.core.trace import NO_TRACE
from absa_engine.grammar.word_tokens import word_tokens
from absa_engine.model_runtime import ModelRuntime

Tokens = tuple[int, ...]
# What the encoder reads, if there is one, and what the decoder reads before its answer.
Prompts = Sequence[tuple[Tokens, Tokens]]
_Key = tuple[int, Tokens]  # a prompt's number, and an answer so far

_MOST_LOGITS_AHEAD = 1 << 26  # over all rows
_LEAST_CHANCE = 0.8
_ADAPTATION = 0.02


class LookAhead:
    def __init__(self, runner: Runner, runtime: ModelRuntime) -> None:
        self._runner, self._memory = runner, runtime.loop.memory
        self._tokenizer, self._vocabulary_size = runtime.tokenizer, runtime.vocabulary_size
        self._is_inference = torch.is_inference_mode_enabled()  # as the runner's tensors are
        self._prompt_of_row: list[int] = []
        self._lanes: dict[_Key, Lane] = {}
        self._ends: Collection[int] = ()
        self._pad: int | None = None
        self._hit_rate = 1.0  # how often the search has lately taken the likeliest token

    def likeliest(self, prompts: Prompts, ends: Collection[int], limit: int) -> list[list[int]]:
        """Whole greedy answers, for which no logits are kept."""
        lanes = {prompt: self._new_lane(*prompt, ends, limit) for prompt in dict.fromkeys(prompts)}
        for lane in (following := list(lanes.values())):
            lane.follow(limit, math.inf)
        while following:
            self._step(following, Needs())
            for lane in following:
                if not lane.is_following and not lane.needs_step:  # which reports NaN logits
                    lane.release_all()
            following = [lane for lane in following if lane.is_following]
        return [lanes[prompt].tokens for prompt in prompts]

    def start(self, prompts: Prompts, ends: Collection[int], pad: int | None) -> None:
        self._ends, self._pad = ends, pad
        numbers = {prompt: number for number, prompt in enumerate(dict.fromkeys(prompts))}
        self._prompt_of_row = [numbers[prompt] for prompt in prompts]
        self._lanes = {(n, ()): self._new_lane(*prompt, (), 1) for prompt, n in numbers.items()}

    def logits(self, answers: Sequence[Tokens | None]) -> Tensor:
        """[rows, vocabulary], after answers that are each one token longer than one before.

        A row without an answer is of no more interest, and gets zeros.
        """
        keys = {r: (self._prompt_of_row[r], a) for r, a in enumerate(answers) if a is not None}
        self._lanes = lanes = self._heirs(dict.fromkeys(keys.values()))
        position = len(next(iter(lanes), (0, ()))[1])
        if not all(lane.choice_at(position) for lane in lanes.values()):
            self._run_ahead(position)
        choices = {key: lane.choice_at(position) for key, lane in lanes.items()}
        rows = {key: choice.logits for key, choice in choices.items() if choice}
        for choice in filter(None, choices.values()):
            choice.logits = None
        zeros = torch.zeros(self._vocabulary_size, device=self._runner.model.backend.device)
        return torch.stack([rows[keys[r]] if r in keys else zeros for r in range(len(answers))])

    def _heirs(self, keys: Collection[_Key]) -> dict[_Key, Lane]:
        """A lane for each answer: that of the answer which it extends, or a fork of that."""
        heirs, taken = {}, set()
        for prompt, answer in keys:
            parent = self._lanes[prompt, answer[:-1]]
            heirs[prompt, answer] = parent.fork() if parent in taken else parent
            taken.add(parent)
        for (_, answer), lane in heirs.items():
            if not answer:
                continue
            likeliest = lane.choice_at(len(answer) - 1)
            is_foreseen = answer[-1] == self._pad or (
                likeliest and likeliest.tokens[0] == answer[-1]
            )
            self._hit_rate += (bool(is_foreseen) - self._hit_rate) * _ADAPTATION
            if lane.tokens[len(answer) - 1 : len(answer)] != [answer[-1]]:
                lane.rewrite(len(answer) - 1, answer[-1:])
        return heirs

    def _run_ahead(self, position: int) -> None:
        most = _MOST_LOGITS_AHEAD // (len(self._lanes) * self._vocabulary_size)
        # Lanes go as far as they are likely to be right. Beams and hot samples seldom are.
        likely = math.log(_LEAST_CHANCE) / math.log(min(max(self._hit_rate, 0.01), 0.99))
        ahead = max(min(most, round(likely)), 1)
        for (_, answer), lane in self._lanes.items():
            lane.limit = position + ahead
            if answer and answer[-1] == self._pad:  # the row has ended, so more padding will follow
                lane.expect(answer + answer[-1:] * (ahead - 1))
                continue
            lane.expect([])
            while (
                not lane.stopped and (choice := lane.choice) and choice.tokens[0] not in self._ends
            ):
                lane.write(choice.tokens[0], 0.0)
        waiting = [lane for lane in self._lanes.values() if lane.needs_step]
        self._step(waiting, Needs(keeps_logits=True))

    def _new_lane(self, source: Tokens, prefix: Tokens, ends: Collection[int], limit: int) -> Lane:
        prompt = source or prefix
        drafter = SuffixDrafter(
            Unconstrained(list(ends)), prompt, self._memory, self._words(prompt)
        )
        return Lane(self._runner.cache.slots, source, prefix, drafter, limit, b"")

    def _words(self, prompt: Tokens) -> list[list[int]]:
        if not isinstance(self._tokenizer, PreTrainedTokenizerBase):
            return []  # there is none, or a trainer has a processor in its place
        words = word_tokens(self._tokenizer, self._tokenizer.decode(list(prompt)))
        return [word for word in words if max(word) < self._vocabulary_size]

    def _step(self, lanes: list[Lane], needs: Needs) -> None:
        with torch.inference_mode(self._is_inference), torch.no_grad():
            self._runner.step({needs: lanes}, lambda slots: 2 * slots, NO_TRACE)
