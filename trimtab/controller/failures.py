"""Where measurements keep failing. Failures that strike anywhere alike block nothing."""

import math

import numpy as np

from trimtab.controller.arrays import Array, Mask
from trimtab.controller.kriging import squared_distances
from trimtab.controller.state import Stateful

REMEMBERED = 64  # of each outcome
LIFETIME = 1000  # trials, after which a failure is forgotten and its place may be tried again
FALSE_ALARM = 0.01  # the chance that a run of neighbouring failures is mere luck
BERTH = 0.05  # of the range, kept from a failing place beyond the halfway line to a working one


class Failures(Stateful):
    """Costs nothing until the first failure: till then it keeps only the latest trial."""

    STATE = ("latest", "worked", "_failed", "_ages", "_confirmed")

    def __init__(self, knobs: int) -> None:
        self.latest: Array | None = None
        self.worked = self._failed = self._confirmed = np.empty((0, knobs))
        self._ages = np.empty(0)

    @property
    def active(self) -> bool:
        return len(self._confirmed) > 0

    def add(self, point: Array, failed: bool) -> None:
        if not (failed or len(self._ages)):
            self.latest = point
            return
        if self.latest is not None:
            self.worked, self.latest = self.latest[None].copy(), None
        if failed:
            self._failed = np.vstack([self._failed, point])[-REMEMBERED:]
            self._ages = np.append(self._ages, 0)[-REMEMBERED:]
        else:
            self.worked = np.vstack([self.worked, point])[-REMEMBERED:]
        self._ages += 1
        # A place that has worked since was not to blame.
        kept = (self._ages < LIFETIME) & (failed | (np.abs(self._failed - point).sum(axis=1) > 1e-9))
        self._failed, self._ages = self._failed[kept], self._ages[kept]
        self._confirmed = self._clustered()

    def blocks(self, points: Array) -> Mask:
        to_failed = np.sqrt(squared_distances(points, self._confirmed).min(axis=1))
        to_worked = np.sqrt(squared_distances(points, self.worked).min(axis=1))
        return to_failed < np.minimum(3 * to_worked, to_worked + BERTH)

    def _clustered(self) -> Array:
        """The failures whose nearest trials all failed too, more of them than chance would explain."""
        failures = len(self._failed)
        if failures < 3 or not len(self.worked):
            return self._failed[:0]
        trials = np.vstack([self._failed, self.worked])
        gaps = squared_distances(trials, trials)
        np.fill_diagonal(gaps, np.inf)
        # Next to a trial that worked, failures come at the rate of mere bad luck.
        by_luck = ((gaps[failures:].argmin(axis=1) < failures).sum() + 1) / (len(self.worked) + 10)
        needed = max(2, math.ceil(math.log(FALSE_ALARM) / math.log(by_luck)))
        to_worked = gaps[:failures, failures:].min(axis=1, keepdims=True)
        return self._failed[(gaps[:failures, :failures] < to_worked).sum(axis=1) >= needed]
