"""Admission: which of the waiting requests start now."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count

from absa_engine.core.request import Request

# A larger request counts as several towards `batch_size`, so that the batch needs no more memory.
_PROMPT_TOKENS_PER_UNIT = 128
_LANES_PER_UNIT = 5
_TYPICAL_ANSWER_TOKENS = 64
_BATCHES_PER_ROUND = 4


@dataclass(eq=False)
class Ticket:
    """A request in the queue, with what it needs."""

    request: Request
    prefill_tokens: int  # of its prompt, without the shared prefix
    slots: int  # in the worst case
    turn: int = 0
    group: int = 0  # the same for requests that were added together

    def __post_init__(self) -> None:
        self.needs = self.request.strategy.needs
        by_lanes = self.needs.lanes / _LANES_PER_UNIT
        self.capacity = math.ceil(max(self.prefill_tokens / _PROMPT_TOKENS_PER_UNIT, by_lanes))
        self.batch_size = self.request.options.batch_size  # halved after a failed step
        self.max_slots = self.request.options.max_cache_tokens or math.inf


class Scheduler:
    """Reserves each request's worst case, so that a running request never waits for memory."""

    def __init__(self, prefill_tokens_per_step: int, *, in_waves: bool = False) -> None:
        """In waves, a whole batch starts at once, and none joins it."""
        self._prefill_tokens_per_step = math.inf if in_waves else prefill_tokens_per_step
        self._in_waves = in_waves
        self.tickets: dict[Request, Ticket] = {}  # waiting or running
        self.running: dict[Request, Ticket] = {}
        self._queue: list[tuple[int, int, Ticket]] = []
        self._batch_sizes = Counter[int]()  # of the running requests, of which the smallest holds
        self._capacity_used = self._slots_reserved = self._turn = 0
        self._groups = count()

    def add(self, tickets: Sequence[Ticket]) -> None:
        """Groups take turns, so a small call does not wait for a large one to end."""
        if too_large := [ticket for ticket in tickets if ticket.slots > ticket.max_slots]:
            largest = max(too_large, key=lambda ticket: ticket.slots)
            raise ValueError(
                f"max_cache_tokens={largest.max_slots} is too small: one text may need "
                f"{largest.slots}. Raise it, or lower max_new_tokens."
            )
        # Long texts tend to have long answers. Started first, they do not finish alone.
        by_length = sorted(tickets, key=lambda ticket: ticket.prefill_tokens)
        # They are dealt into rounds, or a large call would fill a batch with its very longest.
        rounds = math.ceil(len(tickets) / (_BATCHES_PER_ROUND * tickets[0].batch_size))
        dealt = [ticket for first in range(rounds) for ticket in by_length[first::rounds]]
        group = next(self._groups)
        for turn, ticket in enumerate(reversed(dealt), start=self._turn):
            ticket.turn, ticket.group = turn, group
            self.enqueue(ticket)

    def enqueue(self, ticket: Ticket) -> None:
        self.tickets[ticket.request] = ticket
        heappush(self._queue, (ticket.turn, ticket.group, ticket))

    def admit(self) -> list[Ticket]:
        if self._in_waves and self.running:
            return []
        admitted: list[Ticket] = []
        tokens = 0
        while self._queue and tokens < self._prefill_tokens_per_step:
            turn, _, ticket = self._queue[0]
            if ticket.request in self.tickets:  # or it has been aborted
                if self.running and not self._fits(ticket, is_first=not admitted):
                    break
                admitted.append(ticket)
                tokens += ticket.prefill_tokens
                self.running[ticket.request], self._turn = ticket, turn
                self._count(ticket, +1)
            heappop(self._queue)
        return admitted

    def remove(self, request: Request) -> None:
        self.tickets.pop(request, None)
        if ticket := self.running.pop(request, None):
            self._count(ticket, -1)

    def cache_size(self, needed: int) -> int:
        """For a cache that must grow to `needed` slots: room for the requests to come as well."""
        limit = max(ticket.max_slots for ticket in self.running.values())
        assert needed <= limit, "a strategy holds no more than its answer_slots"
        waiting = len(self.tickets) - len(self.running)
        soon = min(self._capacity_used + waiting, min(self._batch_sizes))
        per_unit = min(needed // self._capacity_used, _PROMPT_TOKENS_PER_UNIT)
        return int(min(max(2 * needed, soon * (per_unit + _TYPICAL_ANSWER_TOKENS)), limit))

    def _fits(self, ticket: Ticket, *, is_first: bool) -> bool:
        batch_size, wanted = min(ticket.batch_size, *self._batch_sizes), ticket.capacity
        if is_first and ticket.request.prompt.source:
            # An encoder has a forward of its own, which is better run for many requests at once.
            wanted = max(wanted, min(batch_size // 6, len(self.tickets) - len(self.running)))
        has_slots = self._slots_reserved + ticket.slots <= ticket.max_slots
        return has_slots and self._capacity_used + wanted <= batch_size

    def _count(self, ticket: Ticket, sign: int) -> None:
        self._capacity_used += sign * ticket.capacity
        self._slots_reserved += sign * ticket.slots
        self._batch_sizes[ticket.batch_size] += sign
        if not self._batch_sizes[ticket.batch_size]:
            del self._batch_sizes[ticket.batch_size]
