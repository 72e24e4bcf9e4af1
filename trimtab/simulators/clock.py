"""Time that jumps to the next deadline, so that a month takes seconds."""

from datetime import datetime

from trimtab.drivers.common.clock import RealClock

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


class PacedClock(VirtualClock):
    """At most `speed` simulated seconds a second, for watching. Stands still while the loop works."""

    def __init__(self, start: float, speed: float) -> None:
        super().__init__(start)
        self._real = RealClock(speed=speed)

    def wait(self, deadline: float) -> None:
        if not self._woken:
            began = self._real.now()
            self._real.wait(began + deadline - self._now)
            deadline = min(deadline, self._now + self._real.now() - began)
        super().wait(deadline)

    def wake(self) -> None:
        super().wake()
        self._real.wake()
