"""How often an observer takes the status, which costs the loop time."""

import math
import time


class Pace:
    """Due `after_change` seconds after the last time if something has changed, and every `idle` anyway."""

    def __init__(self, after_change: float, idle: float) -> None:
        self._after_change, self._idle = after_change, idle
        self._last = -math.inf
        self._behind = False

    def due(self, changed: bool) -> bool:
        self._behind |= changed
        now = time.monotonic()
        if now - self._last < (self._after_change if self._behind else self._idle):
            return False
        self._last, self._behind = now, False
        return True

    def hurry(self) -> None:
        """Due at the next tick. Safe from any thread."""
        self._last = -math.inf
