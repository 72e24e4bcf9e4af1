"""Plain lines, for files, pipes and the system's journal."""

import time
from collections.abc import Callable, Sequence
from typing import TextIO

from trimtab.controller.events import Question, Status, Trial
from trimtab.supervision.pace import Pace
from trimtab.supervision.terminal.output import Output
from trimtab.supervision.words import trial_line

EVERY_TRIAL = 200  # after this many lines, a quick rig gets one a second


class LogLines(Output):
    def __init__(self, descriptor: int, knobs: Sequence[str]) -> None:
        self._knobs = knobs
        self._seen = 0
        self._trial_pace = Pace(after_change=1.0, idle=1.0)
        self._question_pace = Pace(after_change=0.5, idle=5.0)
        self._questions: list[Question] = []
        super().__init__(descriptor)

    def trial(self, trial: Trial) -> None:
        self._seen += 1
        if self._seen <= EVERY_TRIAL or self._trial_pace.due(True):
            self.say(trial_line(trial, self._knobs), trial.time)

    def tick(self, status: Callable[[], Status], changed: bool) -> None:
        if self._question_pace.due(changed):
            before, self._questions = self._questions, status()["questions"]
            for asked in self._questions:
                if asked not in before:
                    choices = ", ".join(f"{value:g}: {label}" for label, value in asked["choices"].items())
                    self.say(
                        f"{asked['sensor']}: {asked['text']} Answer with `trimtab rate` ({choices})",
                        time.time(),
                    )

    def write(self, stream: TextIO) -> None:
        for lines in self.frames(0.25):
            stream.writelines(f"{stamp} {text}\n" for stamp, text in lines)
            stream.flush()
