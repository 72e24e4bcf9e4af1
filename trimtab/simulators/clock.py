"""Time that jumps to the next deadline, so that a month takes seconds."""

from datetime import datetime

LONGEST_JUMP = 3600.0


class VirtualClock:
    """Time 0 is a local midnight in winter, so that hours of the day mean the same on every run."""

    def __init__(self, start: float = 0.0) -> None:
        self._now = start
        self._midnight = datetime(2025, 1, 6).timestamp()
        self._woken = False

    def now(self) -> float:
        return self._now

    def wall(self) -> float:
        return self._midnight + self._now

    def wait(self, deadline: float) -> None:
        if not self._woken:
            self._now = min(max(deadline, self._now), self._now + LONGEST_JUMP)
        self._woken = False

    def wake(self) -> None:
        self._woken = True
