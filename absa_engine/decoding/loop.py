"""The decoding loop. Every step appends a short run of tokens to each live lane."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Generic, NamedTuple

from absa_engine.decoding.lane import Lane
from absa_engine.decoding.options import Options
from absa_engine.decoding.scheduler import Cost, Scheduler
from absa_engine.decoding.step import run_step
from absa_engine.decoding.strategy import Decoding, Request, Result, Strategy
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.reader import Reader
from absa_engine.models.backbone import Backbone
from absa_engine.models.batch import Run, as_index, pack
from absa_engine.models.cache import SlotTable


class Job(NamedTuple):
    text: str
    grammar: Grammar
    source: tuple[int, ...]  # for the encoder; empty for a causal model
    prefix: tuple[int, ...]  # what the decoder reads before its answer
    key: bytes  # of its random draws

    @classmethod
    def of(
        cls, text: str, grammar: Grammar, prompt: Sequence[int], start: Sequence[int], key: bytes
    ) -> "Job":
        """`start` is an encoder-decoder's first tokens. A causal model has none."""
        return cls(text, grammar, tuple(prompt) if start else (), tuple(start or prompt), key)


@dataclass
class _Running(Generic[Result]):
    index: int
    source: SlotTable
    decoding: Decoding[Result]
    lanes: list[Lane] = field(default_factory=list)


class Loop(Generic[Result]):
    def __init__(
        self, model: Backbone, strategy: Strategy[Result], options: Options, jobs: Sequence[Job]
    ) -> None:
        self._model, self._strategy, self._options, self._jobs = model, strategy, options, jobs
        self._cache = model.new_cache(options.max_cache_tokens)
        self._shared_tokens = _shared_prefix(jobs)
        self._shared = SlotTable(self._cache)

    def run(self) -> Iterator[tuple[int, Result]]:
        """Yield each job's index and result as it finishes."""
        options = self._options
        costs = list(map(self._cost, self._jobs))
        scheduler = Scheduler(costs, options.batch_size, options.max_cache_tokens)
        self._cache.grow(len(self._shared_tokens) + scheduler.likely_slots())
        self._read_shared_prefix()

        running: list[_Running[Result]] = []
        while running or scheduler.has_waiting:
            running += self._start(scheduler.admit())
            for one in running:
                try:
                    one.lanes = next(one.decoding)
                except StopIteration as finished:
                    one.lanes = []
                    one.source.restore(0)
                    scheduler.retire(one.index)
                    yield one.index, finished.value
            if running := [one for one in running if one.lanes]:
                lanes = [lane for one in running for lane in one.lanes]
                run_step(self._model, self._cache, lanes, self._strategy.needs)
        assert self._cache.used == len(self._shared_tokens), "every lane gives its slots back"

    def _limit(self, job: Job) -> int:
        limit, positions = self._options.max_new_tokens, self._model.max_positions
        return limit if positions is None else min(limit, positions - len(job.prefix))

    def _cost(self, job: Job) -> Cost:
        prompt = len(job.source) + len(job.prefix)
        own = prompt - len(self._shared_tokens)
        slots = prompt + self._strategy.answer_slots(prompt, self._limit(job))
        return Cost(own, self._strategy.needs.lanes, slots)

    def _read_shared_prefix(self) -> None:
        if tokens := self._shared_tokens:
            self._shared.extend(len(tokens))
            batch = pack([Run(tokens, self._shared.slots)], self._model.device)
            self._model.forward(batch, self._cache, as_index([0], self._model.device))

    def _start(self, indices: Sequence[int]) -> list[_Running[Result]]:
        started = list(map(self._start_one, indices))
        sources = [Run(self._jobs[one.index].source, one.source.slots) for one in started]
        if sources and sources[0].tokens:
            self._model.encode(pack(sources, self._model.device, causal=False), self._cache)
        return started

    def _start_one(self, index: int) -> _Running[Result]:
        job, source = self._jobs[index], SlotTable(self._cache)
        source.extend(len(job.source))
        reader = Reader(job.grammar, job.text, self._options.constraint)
        table = self._shared.fork()
        lane = Lane(job.prefix, table, source.slots, reader.automaton, self._limit(job), job.key)
        request = Request(job.text, len(job.source) + len(job.prefix), reader)
        return _Running(index, source, self._strategy.decode(request, lane))


def _shared_prefix(jobs: Sequence[Job]) -> list[int]:
    """The tokens with which every causal prompt begins, short of any prompt's last."""
    if len(jobs) < 2 or jobs[0].source:
        return []
    columns = zip(*(job.prefix[:-1] for job in jobs), strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
