"""One pass over a journal's trials, in memory that does not grow with them."""

import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.layers.objectives.pareto import front, thin
from trimtab.controller.plan import Knob
from trimtab.journal.reader import Reader
from trimtab.journal.schema import Layout
from trimtab.supervision.report.effects import Effects

COLUMNS = "number, kind, time, uptime, cost, setting, goals, peak"
BUCKETS = 400  # along a chart
PAIRS = 200  # the latest
FRONT = 200  # points
SAME_START = 0.02  # of a knob's range: a read-back may differ this much from what was sent


class Half(NamedTuple):
    """One of the two trials of a pair."""

    row: int
    number: int
    time: float
    setting: Array
    goals: Array


class Pair(NamedTuple):
    start: Half
    best: Half


class Tally:
    """Counts the trials that were run with today's knobs and goal."""

    def __init__(self, layout: Layout, knobs: Sequence[Knob], ids: tuple[int, int], tradeoff: bool) -> None:
        self._layout, self._tradeoff = layout, tradeoff
        self._low = np.array([knob.low for knob in knobs])
        self._span = np.array([knob.high - knob.low or 1.0 for knob in knobs])
        self._first_id, self.per_bucket = ids[0], max(math.ceil((ids[1] - ids[0] + 1) / BUCKETS), 1)
        self.counts: Counter[str] = Counter()  # run, failed, imported, aside
        self.began = self.ended = math.nan  # wall clock
        self._uptimes = [math.inf, -math.inf]
        # Per bucket of probes: the count, and the sums of trial number, cost and each knob (0 to 1).
        self.sums = np.zeros((BUCKETS, 3 + len(knobs)))
        self.lowest, self.highest = np.full(BUCKETS, np.inf), np.full(BUCKETS, -np.inf)
        self.pairs: deque[Pair] = deque(maxlen=PAIRS)
        self._half: tuple[str, Half] | None = None
        self.effects = Effects(len(knobs))
        self.moves, self.travel = np.zeros(len(knobs), dtype=int), np.zeros(len(knobs))
        self._last = np.empty((0, len(knobs)))
        self.closest = np.full(len(layout.limits), -np.inf)  # the worst value of each limit
        self.front_goals, self.front_settings = np.empty((0, 0)), np.empty((0, len(knobs)))

    @property
    def seconds(self) -> float:
        """For which the rig was up between the first trial and the last."""
        return max(self._uptimes[1] - self._uptimes[0], 0)

    def read(self, reader: Reader, advance: Callable[[int], None]) -> None:
        layouts = reader.layouts()
        for chunk in reader.rows(columns=COLUMNS):
            for (key, imported), group in groupby(chunk, lambda row: (row[1], row[3] == "imported")):
                rows, old = list(group), layouts[key]
                if imported:
                    self.counts["imported"] += len(rows)
                elif sorted(old.knobs) == sorted(self._layout.knobs) and old.same_goal(self._layout):
                    self._add(rows, old)
                else:
                    self.counts["aside"] += len(rows)
            advance(len(chunk))

    def _add(self, rows: list[Any], old: Layout) -> None:
        ids, _, numbers, kinds, times, uptimes, costs, settings, goals, peaks = zip(*rows, strict=True)
        cost = np.array(costs, dtype=float)
        order = (
            [old.knobs.index(name) for name in self._layout.knobs] if old.knobs != self._layout.knobs else ...
        )
        setting = _stacked(settings, len(old.knobs))[:, order]
        shares = (setting - self._low) / self._span
        measured = np.isfinite(cost) & np.isfinite(setting).all(axis=1)
        probe = np.array([kind == "probe" for kind in kinds])
        self.counts.update(run=len(rows), failed=int((~measured).sum()))
        self.began, self.ended = times[0] if math.isnan(self.began) else self.began, times[-1]
        self._uptimes = [min(self._uptimes[0], uptimes[0]), uptimes[-1]]

        steps = np.nan_to_num(np.abs(np.diff(np.vstack([self._last, shares]), axis=0)))
        self.moves += (steps > 1e-9).sum(axis=0)
        self.travel += steps.sum(axis=0)
        self._last = shares[-1:]

        shown = probe & measured
        buckets = np.minimum((np.array(ids)[shown] - self._first_id) // self.per_bucket, BUCKETS - 1)
        np.add.at(self.sums, buckets, np.column_stack([measured, numbers, cost, shares])[shown])
        np.minimum.at(self.lowest, buckets, cost[shown])
        np.maximum.at(self.highest, buckets, cost[shown])
        self.effects.add(shares[shown] - 0.5, cost[shown])

        peak = _stacked(peaks, len(old.limits))
        for column, label in enumerate(old.limits):
            if label in self._layout.limits:
                place = self._layout.limits.index(label)
                self.closest[place] = np.fmax.reduce(peak[:, column], initial=self.closest[place])
        if self._tradeoff:
            values = _stacked(goals, max(len(blob or b"") for blob in goals) // 8)
            fit = measured & ~(peak > 0).any(axis=1)
            self._extend_front(values[fit], setting[fit])
        for row in np.flatnonzero(~probe & measured):
            values = np.frombuffer(goals[row], "<f8") if goals[row] else np.array([cost[row]])
            self._pair_up(kinds[row], Half(ids[row], numbers[row], times[row], setting[row].copy(), values))

    def _pair_up(self, kind: str, half: Half) -> None:
        other, self._half = self._half, (kind, half)
        if not other or other[0] == kind or other[1].row != half.row - 1:
            return
        pair, self._half = Pair(**dict([other, (kind, half)])), None
        if (
            self.pairs
            and (np.abs(pair.start.setting - self.pairs[-1].start.setting) > SAME_START * self._span).any()
        ):
            self.pairs.clear()  # the rig file has been given another start
        self.pairs.append(pair)

    def _extend_front(self, goals: Array, settings: Array) -> None:
        if not len(goals):
            return
        goals = np.vstack([self.front_goals.reshape(-1, goals.shape[1]), goals])
        settings = np.vstack([self.front_settings, settings])
        rows = np.flatnonzero(front(goals))
        rows = rows[thin(goals[rows], FRONT)]
        self.front_goals, self.front_settings = goals[rows], settings[rows]


def _stacked(blobs: Sequence[bytes | None], width: int) -> Array:
    """NaN where a row has none."""
    missing = np.full(width, np.nan).tobytes()
    return np.frombuffer(b"".join([blob or missing for blob in blobs]), "<f8").reshape(len(blobs), width)
