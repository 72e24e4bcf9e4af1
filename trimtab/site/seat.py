"""All that the coordinator knows of one agent, and what it wants of it. The loop's thread owns this."""

import math
import time
from collections.abc import Callable
from typing import Any

from trimtab.site.layout import Part
from trimtab.site.messages import Briefing, Duty, Lesson, Order, Report, beat

NOT_JOINED = "it has not joined yet"


class Seat:
    def __init__(
        self, part: Part, run: str, digest: str, tables: dict[str, str], send: Callable[[Order], None]
    ) -> None:
        self.part, self._run, self._digest, self._tables, self._send = part, run, digest, tables, send
        self.report: Report | None = None  # the newest that counted
        self.absence: str | None = NOT_JOINED
        self.duty = Duty()
        self.window: int | None = None
        self.latched: str | None = None
        # The thinking thread sets these three.
        self.lessons = 0
        self.lesson: Lesson | None = None
        self.briefing: Callable[[], Briefing] | None = None
        self.heard_at = -math.inf  # when the order went out that the agent last answered
        self._lesson_sent: Lesson | None = None
        self._sent_at = -math.inf
        self._rival: tuple[str, float] | None = None  # another process under this name, and since when

    @property
    def problem(self) -> str | None:
        """Why it takes no part in trials."""
        return self.absence or (self.report.problem if self.report else None)

    @property
    def moving(self) -> bool:
        return not self.absence and self.report is not None and self.report.arrived != self.duty.serial

    @property
    def learning(self) -> bool:
        report, lesson = self.report, self.lesson
        return not self.problem and bool(lesson and report and report.learned != lesson.number)

    def assign(self, **duty: Any) -> None:
        self.duty, self.window = Duty(serial=self.duty.serial + 1, **duty), None

    def park(self) -> None:
        self.duty = self.duty.model_copy(update={"serial": self.duty.serial + 1, "parked": True})

    def receive(self, report: Report) -> bool:
        """Returns whether the report is news from the agent that holds this seat."""
        known = self.report if self.report and self.report.boot == report.boot else None
        if report.gone:
            if known and not self.absence:
                self.absence = "its connection to the broker ended"
        elif self.report and not known and not self.absence:
            self._turn_away_twin(report)
        elif report.digest != self._digest:
            self._answer(report, tables=self._tables)
            if report.run == self._run:
                self.absence = f"refused: {report.problem or 'its rig file differs'}"
        elif report.run != self._run or report.echo < time.monotonic() - self.part.lease:
            self._answer(report)
        elif (report.stamp > known.stamp if known else report.echo > self.heard_at) and self._fits(report):
            self.report, self.heard_at, self.absence = report, max(report.echo, self.heard_at), None
            return True
        return False

    def expire(self, now: float) -> None:
        if not self.absence and now > self.heard_at + self.part.lease:
            self.absence = f"nothing heard within its lease of {self.part.lease:g} s"

    def keep_in_touch(self, now: float) -> None:
        if self.lesson is not self._lesson_sent or now >= self._sent_at + beat(self.part.lease):
            self.order()

    def order(self) -> None:
        report, lesson = self.report, self.lesson
        self._sent_at, self._lesson_sent = time.monotonic(), lesson
        if report and not self.absence:
            self._answer(
                report,
                fallbacks=report.fallbacks,
                duty=self.duty,
                window=self.window,
                latched=self.latched,
                lesson=lesson if self.learning else None,
                briefing=self.briefing() if self.briefing and not report.proposal else None,
            )

    def _answer(self, report: Report, **order: Any) -> None:
        self._send(Order(run=self._run, stamp=time.monotonic(), boot=report.boot, echo=report.stamp, **order))

    def _turn_away_twin(self, report: Report) -> None:
        """Only once the holder has proved to be alive: the newcomer may be the same machine, rebooted."""
        if not self._rival or self._rival[0] != report.boot:
            self._rival = report.boot, time.monotonic()
        elif self.heard_at > self._rival[1]:
            self._answer(report, twin=True)

    def _fits(self, report: Report) -> bool:
        knobs, sensors = len(self.part.knobs), len(self.part.sensors)
        return (
            (len(report.applied), len(report.readings)) == (knobs, sensors)
            and len(report.means) == (0 if report.window is None else sensors)
            and all(0 <= knob < knobs for knob in report.overridden)
            and report.echo <= time.monotonic()
        )
