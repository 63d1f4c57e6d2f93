"""Admission: which of the waiting texts start now."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# Enough for GEMMs at full speed. More was slower, as activations left the processor's cache.
_PROMPT_TOKENS_PER_STEP = 768
# A longer prompt takes several of the batch's places, so long texts need no more memory in all.
_PROMPT_TOKENS_PER_PLACE = 128
_TYPICAL_ANSWER_TOKENS = 64


class Job(NamedTuple):
    text: str
    prompt: Sequence[int]
    limit: int  # on the answer's tokens
    worst_case: int  # cache slots


class Scheduler:
    """Reserves each job's worst case, so that a running request never waits for memory."""

    def __init__(self, jobs: Sequence[Job], batch_size: int, max_cache_tokens: int | None) -> None:
        largest = max((job.worst_case for job in jobs), default=0)
        if max_cache_tokens is not None and largest > max_cache_tokens:
            raise ValueError(
                f"max_cache_tokens={max_cache_tokens} is too small: one text may need {largest}. "
                "Raise it, or lower max_new_tokens."
            )
        # Long texts tend to have long answers. Started first, they do not finish alone.
        self._waiting = sorted(jobs, key=lambda job: len(job.prompt))
        self._batch_size = self._places = batch_size
        self._slots = largest * batch_size if max_cache_tokens is None else max_cache_tokens

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def likely_slots(self) -> int:
        """A first size for the cache, which grows if it must."""
        first = self._waiting[-self._batch_size :]
        prompts = sum(len(job.prompt) for job in first)
        most = self._batch_size * _PROMPT_TOKENS_PER_PLACE
        return min(prompts, most) + len(first) * _TYPICAL_ANSWER_TOKENS

    def admit(self) -> list[Job]:
        admitted, tokens = [], 0
        while self._waiting and tokens < _PROMPT_TOKENS_PER_STEP:
            job = self._waiting[-1]
            if self._places_for(job) > self._places or job.worst_case > self._slots:
                break
            admitted.append(self._waiting.pop())
            tokens += len(job.prompt)
            self._places -= self._places_for(job)
            self._slots -= job.worst_case
        return admitted

    def retire(self, job: Job) -> None:
        self._places += self._places_for(job)
        self._slots += job.worst_case

    def _places_for(self, job: Job) -> int:
        return min(math.ceil(len(job.prompt) / _PROMPT_TOKENS_PER_PLACE), self._batch_size)
