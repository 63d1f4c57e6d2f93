"""The decoding loop. Every step appends a short run of tokens to each live lane."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import torch

from absa_engine._native import (
    AnswerMemory,
    Drafter,
    DraftStatistics,
    GuidedDrafter,
    Lane,
    SuffixDrafter,
    TemplateDrafter,
)
from absa_engine.core import draws
from absa_engine.core.request import Request
from absa_engine.core.runner import Runner
from absa_engine.core.scheduler import Scheduler, Ticket
from absa_engine.core.strategy import Context, Decoding, Needs
from absa_engine.grammar.constraints import Constraint
from absa_engine.grammar.reader import Reader
from absa_engine.input_checks import check_prompt


class Loop:
    """For one thread at a time. `SharedLoop` lets several use one."""

    def __init__(self, runner: Runner, memory: AnswerMemory) -> None:
        self.runner, self._memory, model = runner, memory, runner.model
        runner.cache.reset()
        self._scheduler = Scheduler(model.backend.costs.prefill_tokens, in_waves=model.in_lockstep)
        self._decodings: dict[Request, Decoding[Any]] = {}
        self._awaited: dict[Request, list[Lane]] = {}  # lanes that need a step
        # For `spans`. They end with the loop, so the same call gives the same digits every time.
        self._draft_statistics = DraftStatistics()
        self._last_prefix: tuple[int, ...] = ()

    def add(self, *requests: Request) -> None:
        """Queue all the requests, or none if one is past a limit. They start at a later step."""
        if requests:
            shared = self._shared_prefix_length(requests)
            self._scheduler.add([self._ticket(request, shared) for request in requests])

    def step(self) -> list[Request]:
        """Admit what fits, run one forward, and resume the strategies. Returns those that ended."""
        scheduler, admitted = self._scheduler, self._scheduler.admit()
        if not scheduler.running:
            return []
        trace = next(iter(scheduler.running)).options.trace
        with trace.phase("schedule"):
            for ticket in admitted:
                self._decodings[ticket.request] = self._decode(ticket)
            ended = self._resume([ticket.request for ticket in admitted])
            lanes_by_needs = defaultdict[Needs, list[Lane]](list)
            for request, lanes in self._awaited.items():
                lanes_by_needs[scheduler.running[request].needs] += lanes
        try:
            if lanes_by_needs:
                self.runner.step(lanes_by_needs, scheduler.cache_size, trace)
        except Exception as error:
            return ended + self._recover(error)
        with trace.phase("schedule"):
            # A lane that follows the likeliest tokens has written them, and only needs more steps.
            ready = [r for r, lanes in self._awaited.items() if not lanes[0].is_following]
            return ended + self._resume(ready)

    def abort(self, request: Request) -> None:
        """Drop a request, whether it waits or runs, and free its slots."""
        self._scheduler.remove(request)
        self._awaited.pop(request, None)
        if request in self._decodings:
            self._decodings.pop(request).close()

    def _resume(self, requests: Iterable[Request]) -> list[Request]:
        """Let each strategy go on until it needs a step. Returns the requests that end instead."""
        ended = []
        for request in requests:
            try:
                self._awaited[request] = next(self._decodings[request])
            except StopIteration as stop:
                request.result = stop.value
                ended.append(request)
            except Exception as error:
                request.error = error
                ended.append(request)
        return self._end(ended)

    def _end(self, requests: list[Request]) -> list[Request]:
        for request in requests:
            request.has_ended = True
            self.abort(request)
        return requests

    def _recover(self, error: Exception) -> list[Request]:
        """Start the running requests again in a batch of half the size, or fail them.

        Halving cures a lack of memory. After any other error, it goes on until the requests at
        fault have the batch to themselves. Answers do not depend on the batch, so none changes.
        """
        scheduler, out_of_memory = self._scheduler, _is_out_of_memory(error)
        running = list(scheduler.running.values())
        affected = list(scheduler.tickets.values()) if out_of_memory else running
        size = min(len(affected), *(ticket.batch_size for ticket in running))
        for ticket in running:
            self.abort(ticket.request)
        self.runner.reset(free_memory=out_of_memory)
        if size == 1 or (not out_of_memory and len({ticket.group for ticket in running}) == 1):
            for ticket in running:
                ticket.request.error = error
            return self._end([ticket.request for ticket in running])
        for ticket in affected:
            ticket.batch_size = min(ticket.batch_size, size // 2)
        for ticket in running:
            scheduler.enqueue(ticket)
        return []

    def _decode(self, ticket: Ticket) -> Decoding[Any]:
        text, grammar, source, prefix, copy = ticket.request.prompt
        strategy, options = ticket.request.strategy, ticket.request.options
        with options.trace.phase("automaton"):
            constraint = Constraint(grammar, text, options.constraint)
            drafter, pool = self._drafter(constraint, ticket), self.runner.cache.slots
            key = draws.key_for(options.seed, text, copy) if ticket.needs.sampler else b""
            lane = Lane(pool, source, prefix, drafter, self._limit(ticket.request), key)
        lengths = len(source) + len(prefix), len(prefix) if source else 1
        is_constrained = options.constraint != "none"
        reader, trace = Reader(constraint), options.trace
        context = Context(text, *lengths, is_constrained, reader, trace, is_constrained)
        try:
            return (yield from strategy.decode(context, lane))
        finally:
            lane.release_all()
            trace.ended(lane)

    def _drafter(self, constraint: Constraint, ticket: Ticket) -> Drafter:
        text, grammar, source, prefix, _ = ticket.request.prompt
        words = [*grammar.unspaced_words(text), *(source or prefix)[-ticket.prefill_tokens :]]
        trie = grammar.vocabulary.trie
        # Where every token is allowed, this drafter guesses nothing. That suits beams and samples,
        # which would waste many guesses, each at the cost of a row of logits.
        is_wasteful = ticket.needs.lanes > 1 and ticket.request.options.constraint == "none"
        if constraint.spans or is_wasteful:
            return TemplateDrafter(constraint.automaton, words, trie, self._draft_statistics)
        strict = Constraint(grammar, text, "spans").automaton
        guide = TemplateDrafter(strict, words, trie, self._memory.statistics)
        fallback = SuffixDrafter(constraint.automaton, source or prefix, self._memory)
        return GuidedDrafter(constraint.automaton, guide, fallback)

    def _ticket(self, request: Request, shared: int) -> Ticket:
        text, _, source, prefix, _ = request.prompt
        check_prompt(text, source or prefix, self.runner.model.max_positions)
        length = len(source) + len(prefix)
        slots = length + request.strategy.answer_slots(length, self._limit(request))
        return Ticket(request, length if source else length - shared, slots)

    def _limit(self, request: Request) -> int:
        positions = self.runner.model.max_positions or 1 << 30
        return min(request.options.max_new_tokens, positions - len(request.prompt.prefix))

    def _shared_prefix_length(self, requests: Sequence[Request]) -> int:
        """How much of a causal prompt the prefix cache is likely to hold."""
        prefixes = [request.prompt.prefix[:-1] for request in requests]
        prefixes += [self._last_prefix] * (len(prefixes) == 1)
        self._last_prefix, pairs = prefixes[0], zip(min(prefixes), max(prefixes), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _is_out_of_memory(error: Exception) -> bool:
    """On the CPU, torch raises a plain RuntimeError, whose wording depends on the system."""
    by_wording = "DefaultCPUAllocator" in str(error) or "bad_alloc" in str(error)
    return by_wording or isinstance(error, torch.OutOfMemoryError | MemoryError)
