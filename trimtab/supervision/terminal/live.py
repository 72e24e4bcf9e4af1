"""The live view: redraws the status in place, with events scrolling above it."""

import math
import time
from collections.abc import Callable
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from trimtab.controller.commands import Reply
from trimtab.controller.events import Question, Status, Trial
from trimtab.supervision.gate import Gate
from trimtab.supervision.pace import Pace
from trimtab.supervision.sample import Sample
from trimtab.supervision.terminal.keyboard import Keyboard, answer_keys
from trimtab.supervision.terminal.output import Output
from trimtab.supervision.terminal.view import render
from trimtab.supervision.wire import encode


class LiveView(Output):
    def __init__(self, screen: int, keyboard: int, gate: Gate) -> None:
        self._gate = gate
        self._keyboard = Keyboard(keyboard)
        self._pace = Pace(after_change=0.25, idle=2.0)
        self._costs: Sample[float] = Sample(1000)
        self._status: Status | None = None
        self._has_people = False
        super().__init__(screen)

    def trial(self, trial: Trial) -> None:
        # The start setting measured again would look like a relapse.
        if math.isfinite(trial.cost) and trial.kind != "start":
            self._costs.add(trial.cost)

    def tick(self, status: Callable[[], Status], changed: bool) -> None:
        if self._pace.due(changed):
            self._status = status()

    def close(self, status: Status) -> None:
        self._status = status
        super().close(status)
        self._keyboard.release()

    def write(self, stream: TextIO) -> None:
        console = Console(file=stream, highlight=False)
        shown: Status | None = None
        with Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
            console.show_cursor()  # a run that is killed could not bring it back
            for lines in self.frames(0.1):
                if lines:
                    events = (Text.assemble((stamp[11:], "dim"), " ", text) for stamp, text in lines)
                    console.print(Text("\n").join(events))
                if shown:
                    self._listen(shown["questions"])
                if (status := self._status) and status is not shown:
                    live.update(render(status, list(self._costs.items), console.size), refresh=True)
                    shown = status

    def _listen(self, questions: list[Question]) -> None:
        """Keys are also read between questions, so that a stray one does not answer the next."""
        self._has_people |= bool(questions)
        key = self._keyboard.pressed() if self._has_people else ""
        if questions and (label := answer_keys(questions[0]).get(key)):
            asked = questions[0]
            values = {asked["sensor"]: asked["choices"][label]}
            self._gate.handle(
                encode({"command": "rate", "values": values, "trial": asked["trial"]}), self._answered
            )

    def _answered(self, reply: Reply) -> None:
        self._pace.hurry()
        if not reply["ok"]:
            self.say(reply["error"], time.time())
