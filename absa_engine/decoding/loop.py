"""The decoding loop. Every step appends a short run of tokens to each live lane."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from absa_engine.decoding.lane import Lane
from absa_engine.decoding.options import Options
from absa_engine.decoding.scheduler import Job, Scheduler
from absa_engine.decoding.step import run_step
from absa_engine.decoding.strategy import Decoding, Request
from absa_engine.grammar.grammar import Grammar
from absa_engine.grammar.reader import Reader
from absa_engine.models.batch import Run, pack
from absa_engine.models.cache import SlotTable
from absa_engine.models.transformer import Transformer


@dataclass
class _Running:
    job: Job
    request: Request
    source: SlotTable
    decoding: Decoding
    lanes: list[Lane] = field(default_factory=list)


class Loop:
    def __init__(self, model: Transformer, grammar: Grammar, options: Options) -> None:
        self._model, self._grammar, self._options = model, grammar, options
        self._cache = model.new_cache(options.max_cache_tokens)

    def run(self, prompts: Mapping[str, Sequence[int]]) -> Iterator[Request]:
        """Decode each text from its prompt, and yield the requests as they finish."""
        options = self._options
        k, whole_row_entropy = options.strategy.top_tokens, options.strategy.whole_row_entropy
        jobs = [self._job(text, prompt) for text, prompt in prompts.items()]
        scheduler = Scheduler(jobs, options.batch_size, options.max_cache_tokens)
        self._cache.grow(scheduler.likely_slots())

        running: list[_Running] = []
        while running or scheduler.has_waiting:
            running += self._start(scheduler.admit())
            if lanes := [lane for one in running for lane in one.lanes]:
                run_step(self._model, self._cache, lanes, k, whole_row_entropy)
            for one in running:
                one.lanes = next(one.decoding, [])
                if not one.lanes:
                    one.request.lane.release()
                    one.source.restore(0)
                    scheduler.retire(one.job)
                    yield one.request
            running = [one for one in running if one.lanes]
        assert self._cache.used == 0, "every lane gives its slots back"

    def _job(self, text: str, prompt: Sequence[int]) -> Job:
        limit = self._options.max_new_tokens
        if self._model.max_positions is not None:
            limit = min(limit, self._model.max_positions - len(prompt))
        extra = self._options.strategy.extra_slots(len(prompt), limit)
        return Job(text, prompt, limit, len(prompt) + limit + extra)

    def _start(self, jobs: Sequence[Job]) -> list[_Running]:
        started = [self._start_one(job) for job in jobs]
        if started and self._model.encoder:
            runs = [Run(one.job.prompt, one.source.slots) for one in started]
            self._model.encode(pack(runs, self._model.device, causal=False), self._cache)
        return started

    def _start_one(self, job: Job) -> _Running:
        source, prefix = SlotTable(self._cache), job.prompt
        if self._model.start_token is not None:
            source.extend(len(job.prompt))
            prefix = [self._model.start_token]
        reader = Reader(self._grammar, job.text, self._options.constraint)
        end_tokens = self._grammar.vocabulary.end_tokens
        table = SlotTable(self._cache)
        lane = Lane(prefix, table, source.slots, reader.automaton, end_tokens, job.limit)
        request = Request(job.text, len(job.prompt), self._options.seed, reader, lane)
        decoding = self._options.strategy.decode(request)
        return _Running(job, request, source, decoding, next(decoding, []))
