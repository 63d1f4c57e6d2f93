"""Lets calls from several threads share one loop, and so one batch.

There is no background thread. One of the callers runs the steps for all, and when its own requests
have ended, another takes over. So a lone call runs wholly in its thread, as a profiler expects.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from threading import Condition, RLock, get_ident

from absa_engine._native import AnswerMemory
from absa_engine.core.loop import Loop
from absa_engine.core.request import Request
from absa_engine.core.runner import Runner
from absa_engine.core.weights import FrozenWeights, LiveWeights


class _Call:
    def __init__(self, requests: Sequence[Request], progress: Callable[[int], object]) -> None:
        self.requests, self._progress = requests, progress
        self.unfinished, self.thread = set(requests), get_ident()
        self.error: Exception | None = None
        self.loop: Loop | None = None  # the one that its requests were added to

    @property
    def is_over(self) -> bool:
        return self.error is not None or not self.unfinished

    def note(self, ended: Iterable[Request]) -> None:
        if requests := self.unfinished.intersection(ended):
            self.error = next((r.error for r in requests if r.error is not None), self.error)
            self.unfinished -= requests
            self._progress(len(requests))

    def join(self, loop: Loop) -> None:
        self.note([request for request in self.requests if request.has_ended])
        try:
            loop.add(*(request for request in self.requests if not request.has_ended))
        except ValueError as error:
            self.error = error
        self.loop = loop


class SharedLoop:
    def __init__(self, weights: FrozenWeights | LiveWeights) -> None:
        self.weights, self.memory = weights, AnswerMemory()
        # Entered directly, as Ctrl-C can strike within a Condition's __enter__ and leave it held.
        self._lock = RLock()  # guards the calls, the abandoned requests and the driver
        self._changed = Condition(self._lock)
        self._calls: list[_Call] = []
        self._abandoned: list[Request] = []
        self._driver: _Call | None = None  # the call whose thread runs the steps
        self._loop: Loop | None = None

    def run(self, requests: Sequence[Request], progress: Callable[[int], object] = int) -> None:
        """Returns once all have ended, or raises the error of the first that fails."""
        call = _Call(requests, progress)
        try:
            with self._lock:
                self._wait_for_turn(call, lambda: call.is_over or self._driver is None)
            # With no requests of its own, a rank still serves the others' sharded model.
            if not call.is_over or (self._driver is call and not requests):
                self._drive(call)
            self._leave(call)
        except BaseException:
            self._leave(call)  # a `finally` would not finish the job if Ctrl-C struck within it
            raise
        if call.error is not None:
            raise call.error

    @contextmanager
    def alone(self) -> Iterator[Runner]:
        """For a caller that takes its own steps. Others wait, and their requests start again."""
        call = _Call([], int)
        try:
            with self._lock:
                self._wait_for_turn(call, lambda: self._driver is None)
            self._loop = None
            with self.weights.in_use():
                (runner := self.weights.current_runner()).cache.reset()
                yield runner
        finally:
            self._leave(call)

    def _wait_for_turn(self, call: _Call, may_go_on: Callable[[], bool]) -> None:
        if self._driver and self._driver.thread == call.thread:
            raise ValueError("The engine is decoding in this thread, and cannot be called within.")
        self._calls.append(call)
        self._changed.wait_for(may_go_on)
        self._driver = self._driver or call

    def _drive(self, driver: _Call) -> None:
        # An interrupt can strike anywhere in a step, so the loop is kept only on a clean exit.
        # Otherwise the next driver makes a new one, in which the others' requests start again.
        loop, self._loop = self._loop, None
        with self.weights.in_use():
            while not driver.is_over:
                with self._lock:
                    calls = [call for call in self._calls if not call.is_over]
                    abandoned, self._abandoned = self._abandoned, []
                if loop is None or any(call.loop is not loop for call in calls):
                    runner = self.weights.current_runner()
                    loop = loop if loop and loop.runner is runner else Loop(runner, self.memory)
                for call in calls:
                    if call.loop is not loop:
                        call.join(loop)
                for request in abandoned:
                    loop.abort(request)
                if ended := loop.step():
                    for call in calls:
                        call.note(ended)
                if any(call.is_over for call in calls):
                    with self._lock:
                        self._changed.notify_all()
        self._loop = loop

    def _leave(self, call: _Call) -> None:
        with self._lock:
            self._calls = [other for other in self._calls if other is not call]
            self._abandoned += call.unfinished
            if self._driver is call:
                self._driver = None
            if self._driver is None:
                self._changed.notify_all()
            if not self._calls:
                self._loop, self._abandoned = None, []
                self.weights.release()
