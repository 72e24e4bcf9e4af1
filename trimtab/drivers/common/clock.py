"""Real time, for the loop."""

import queue
import time
from contextlib import suppress

TICK = 0.1  # the longest wait, in real seconds


def _uptime() -> float:
    # Linux's monotonic clock stands still during a suspend, which would let a trial span one.
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class RealClock:
    """Counts on from `start`. A `speed` above 1 is for a simulated device, not for a loop."""

    def __init__(self, start: float = 0.0, speed: float = 1.0) -> None:
        self._start, self._speed = start, speed
        self._began = _uptime()
        # Unlike an Event, a SimpleQueue may be used from a signal handler.
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()

    def now(self) -> float:
        return self._start + (_uptime() - self._began) * self._speed

    def wall(self) -> float:
        return time.time() + (_uptime() - self._began) * (self._speed - 1)

    def wait(self, deadline: float) -> None:
        with suppress(queue.Empty):
            self._wakes.get(timeout=min(max((deadline - self.now()) / self._speed, 0), TICK))

    def wake(self) -> None:
        if self._wakes.empty():
            self._wakes.put(None)
