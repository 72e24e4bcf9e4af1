"""The loop's side of the thinking thread: it queues lessons, collects advice and notices a hang."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from trimtab.controller.arrays import Array
from trimtab.controller.events import Trial
from trimtab.controller.loop.adviser import Advice, Adviser, Lesson, Request
from trimtab.controller.loop.recorder import Recorder
from trimtab.controller.ports import Worker

SNAPSHOT_EVERY = 100  # trials; a restart replays at most this many
LOADING_TIME = 600.0
log = logging.getLogger(__name__)


class Counsel:
    def __init__(
        self,
        recover: Callable[[], Adviser],
        new_worker: Callable[[], Worker],
        recorder: Recorder,
        timeout: float,
        stand_in: Advice | None = None,
    ) -> None:
        """`recover` builds an adviser from the journal.

        With `stand_in` advice, that happens on the worker, and `ready` tells when it is done.
        """
        self._recover, self._new_worker, self._recorder, self._timeout = (
            recover,
            new_worker,
            recorder,
            timeout,
        )
        self._worker = new_worker()
        self._adviser: Adviser | None = None
        self.ready = False
        self._job: Future[Advice] | None = None
        self._lessons: list[Lesson] = []
        self._unsaved = SNAPSHOT_EVERY
        self.deadline = math.inf
        self.fault: str | None = None
        if stand_in is None:
            self._take(self._think(None, Request(())))
        else:
            self.advice = stand_in
            self.save_soon()

    @property
    def current(self) -> bool:
        """Whether `advice` rests on every lesson so far."""
        return not self._job and not self._lessons

    def learn(self, trial: Trial) -> None:
        self._lessons.append(partial(Adviser.learn, trial=trial))
        self._unsaved += 1

    def adjust(self, lesson: Lesson) -> None:
        """For a change that replaying the journal's trials would not repeat, so a snapshot must hold it."""
        self._lessons.append(lesson)
        self._unsaved = SNAPSHOT_EVERY

    def save_soon(self) -> None:
        if self._unsaved:
            self.adjust(lambda adviser: None)

    def start_again(self) -> None:
        """After a fault. A thread that hangs cannot be stopped, so it is left behind with its adviser."""
        self._worker, self._adviser, self.fault, self._lessons = self._new_worker(), None, None, []
        self.adjust(lambda adviser: None)

    def consult(
        self, now: float, propose: bool = False, context: Array | None = None, vet: bool = False
    ) -> bool:
        """Starts a consultation unless one is under way, and returns whether it did."""
        if self._job or self.fault:
            return False
        request = Request(self._lessons, propose, context, vet, self._unsaved >= SNAPSHOT_EVERY)
        self._lessons, self._unsaved = [], 0 if request.snapshot else self._unsaved
        self._job = self._worker.submit(partial(self._think, self._adviser, request))
        self.deadline = now + (self._timeout if self.ready else LOADING_TIME)
        self.collect(now)
        return True

    def catch_up(self, now: float) -> None:
        if self._lessons:
            self.consult(now)

    def collect(self, now: float) -> None:
        if not self._job or not (self._job.done() or now >= self.deadline):
            return
        job, self._job, self.deadline = self._job, None, math.inf
        if not job.done():
            self.fault = f"the method hung: no decision within {self._timeout:g} s"
        elif error := job.exception():
            log.debug("the method failed", exc_info=error)
            self.fault = f"the method failed: {type(error).__name__}: {error}"
        else:
            self._take(job.result())

    def _take(self, advice: Advice) -> None:
        self.advice, self.ready = advice, True
        if advice.snapshot:
            self._recorder.batch.snapshot = advice.snapshot
        for remark in advice.remarks:
            self._recorder.notice("journal", remark)

    def _think(self, adviser: Adviser | None, request: Request) -> Advice:
        if adviser is None:
            adviser = self._adviser = self._recover()
        return adviser.consult(request)
