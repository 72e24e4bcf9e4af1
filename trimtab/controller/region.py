"""Where the next trial may lie, in the unit cube."""

import numpy as np

from trimtab.controller.arrays import Array, Mask
from trimtab.controller.compiled import kernel
from trimtab.controller.failures import Failures
from trimtab.controller.grid import Grid
from trimtab.controller.kriging import squared_distances
from trimtab.controller.limits import ExactLimits, LearnedLimits
from trimtab.controller.state import Stateful

NEWTON_STEPS = 10
WAY_BACK = np.array([0.9, 0.75, 0.6, 0.45, 0.3, 0.2, 0.12, 0.06, 0.03, 0.01, 0])[:, None, None]
ESCAPES = 64  # candidates, when no point is allowed


class Region(Stateful):
    """The tuner enforces all of this on every ask. A method that consults it first chooses better."""

    STATE = ("anchor", "context", "failures", "exact", "learned")

    def __init__(
        self,
        grid: Grid,
        start: Array,
        exact: ExactLimits | None,
        learned: LearnedLimits | None,
        rng: np.random.Generator,
    ) -> None:
        self.grid, self._rng = grid, rng
        self.anchor = start.copy()  # the latest ask, from which the next step is measured
        self.context: Array | None = None
        self.failures = Failures(len(start))
        self.exact, self.learned = exact, learned

    @property
    def restricted(self) -> bool:
        """False while every legal point is allowed."""
        return self.exact is not None or self.failures.active

    @property
    def limited(self) -> bool:
        """Whether any limit is known, so that there is something to `linearise`."""
        return bool(self.exact and self.exact.active) or self._modelled() is not None

    def reachable(self, points: Array) -> Array:
        """The nearest points that the next ask can be: in the box, on the grid, within `max_step`."""
        return self.grid.step(self.anchor, points)

    def allowed(self, points: Array, lasting: bool = False) -> Mask:
        """Which points are expected to keep the limits and to give a measurement.

        `lasting` asks about a setting to stay at, which needs less margin than a noisy trial does.
        """
        if not (self.restricted and points.size):
            return np.ones(points.shape[:-1], dtype=bool)
        rows = points.reshape(-1, points.shape[-1])
        allowed = self._keep_limits(rows, lasting)
        if self.failures.active:
            allowed &= self.failures.excess(rows, lasting) <= 0
        return allowed.reshape(points.shape[:-1])

    def allows_visit(self, point: Array) -> bool:
        """For a rare visit, such as to measure the start again, which can bear more risk than every trial."""
        if self.allowed(point):
            return True
        if (columns := self._modelled()) is None or (
            self.failures.active and self.failures.excess(point[None]) > 0
        ):
            return False
        assert self.exact and self.learned
        excess = self.learned.excess_on_return(point, self.context)[columns]
        return bool(self.exact.hold_at(point) and (excess <= 0).all())

    def project(self, points: Array, lasting: bool = False, origin: Array | None = None) -> Array:
        """Allowed points near these, within one step of `origin` if it is given. They slide along a limit.

        Where no point is known to be allowed, the result is the least dangerous one tried so far.
        """
        if not (self.restricted and points.size):
            return points
        box = self.grid.box(origin)
        rows = self._slide(points.reshape(-1, points.shape[-1]), box, lasting)
        astray = ~self.allowed(rows, lasting)
        if astray.any():
            rows[astray] = self._pull_back(rows[astray], box, lasting)
        return rows.reshape(points.shape)

    def stand_in(self, wanted: Array) -> Array:
        """The point to head for when a method wants this one."""
        point = self.project(wanted)
        if self.learned and not self.learned.active:
            return self._grope(point)
        if not self.allowed(point):
            return self._escape()
        if self.learned and self.grid.resolution.any():
            self.learned.note_stall(point, wanted)
        return point

    def detour(self, point: Array) -> Array:
        """A reachable stand-in for a step that is not allowed."""
        other = self.project(point, origin=self.anchor)
        return other if self.allowed(other) else self._safest(np.array([point, other]))

    def learn_limits(
        self,
        point: Array,
        setting: Array,
        readings: Array | None,
        values: Array | None,
        peak: Array | None,
        context: Array | None,
    ) -> bool:
        """Returns whether a limit that gives no warning was passed, which counts like a failure."""
        assert self.exact and self.learned
        if readings is not None and values is not None:
            self.exact.learn(readings, setting, values)
        self.learned.learn(point, values, peak, context)
        return values is not None and bool((values[self.learned.switches] > 0).any())

    def _grope(self, point: Array) -> Array:
        """Nothing is known of the limits before the first readings: wait for them, then creep."""
        reach = 0.01 * max(self.learned.response.clock - 3, 0) if self.learned else 0
        return self.grid.snap(self.anchor + np.clip(point - self.anchor, -min(reach, 0.1), min(reach, 0.1)))

    def _escape(self) -> Array:
        """When no point is allowed: a short step from the safest, downhill if a slope is known."""
        centre = self._safest(self._tried())
        steps = self._rng.standard_normal((ESCAPES, len(centre)))
        steps *= (np.geomspace(0.015, 0.2, ESCAPES) / np.linalg.norm(steps, axis=1))[:, None]
        steps *= np.maximum(1, self.grid.resolution / 0.05)
        candidates = self.grid.snap(centre + steps)
        moved = (candidates != centre).any(axis=1)
        return self._safest(candidates[moved]) if moved.any() else centre

    def _modelled(self) -> Mask | None:
        """The columns of `limits` that the learned model answers for, if there are any."""
        if not (self.exact and self.learned and self.learned.active):
            return None
        columns = ~self.learned.switches
        if len(self.exact.columns):
            columns &= ~self.exact.columns
        return columns if columns.any() else None

    def _keep_limits(self, points: Array, lasting: bool) -> Mask:
        kept = np.ones(len(points), dtype=bool)
        if self.exact and self.exact.active:
            kept &= self.exact.hold_at(points)
        if self.learned and (columns := self._modelled()) is not None:
            kept &= (self.learned.excess(points, self.context, lasting)[:, columns] <= 0).all(axis=1)
            kept &= self.learned.straying(points)[0][:, 0] <= 0
        return kept

    def linearise(self, points: Array, lasting: bool) -> tuple[Array, Array]:
        """The excess over each limit [point, limit], and its gradient [point, limit, axis]."""
        parts = []
        if self.exact and self.exact.active:
            parts.append(self.exact.linearise(points))
        if self.learned and (columns := self._modelled()) is not None:
            excess, gradient = self.learned.linearise(points, self.context, lasting)
            parts += [(excess[:, columns], gradient[:, columns]), self.learned.straying(points)]
        excesses, gradients = zip(*parts, strict=True)
        return np.concatenate(excesses, axis=1), np.concatenate(gradients, axis=1)

    def _slide(self, points: Array, box: Array, lasting: bool) -> Array:
        """Newton's method on the limits. Each step aims a little deeper, so that rounding ends inside."""
        points = np.clip(points, *box)
        legal = self.grid.snap(points)
        rows = np.arange(len(points))
        for step in range(NEWTON_STEPS):
            rows = rows[~self._keep_limits(legal[rows], lasting)]
            if not len(rows):
                break
            moving = points[rows]
            depth = 1e-7 * 4**step + step / NEWTON_STEPS * self.grid.resolution.max()
            excess, gradient = self.linearise(moving, lasting)
            _enter_half_spaces(
                moving, np.ascontiguousarray(excess), np.ascontiguousarray(gradient), box, depth
            )
            points[rows], legal[rows] = moving, self.grid.snap(moving)
        return legal

    def _pull_back(self, points: Array, box: Array, lasting: bool) -> Array:
        """The first allowed point on the straight way to the nearest allowed trial."""
        tried = self.grid.snap(np.clip(self._tried(), *box))
        havens = tried[self.allowed(tried, lasting)]
        if not len(havens):
            safest = self._safest(tried)[None]
            havens = self._slide(safest, box, lasting)
            if not self.allowed(havens, lasting)[0]:
                return safest
        nearest = havens[squared_distances(points, havens).argmin(axis=1)]
        way = self.grid.snap(nearest + WAY_BACK * (points - nearest))
        allowed = self.allowed(way, lasting)
        allowed[-1] = True
        return way[allowed.argmax(axis=0), np.arange(len(points))]

    def _tried(self) -> Array:
        learned = [self.learned.response.points] if self.learned else []
        return np.vstack([self.anchor, self.failures.worked, *learned])

    def _safest(self, points: Array) -> Array:
        danger = np.zeros(len(points))
        if self.learned and (columns := self._modelled()) is not None:
            danger = self.learned.danger(points, self.context)[:, columns].max(axis=1)
        blocked = (
            np.maximum(self.failures.excess(points), 0) if self.failures.active else np.zeros(len(points))
        )
        breaks = ~self.exact.hold_at(points) if self.exact else np.zeros(len(points))
        return points[np.lexsort((danger, blocked, breaks))[0]]


@kernel
def _enter_half_spaces(points: Array, excess: Array, gradient: Array, box: Array, depth: float) -> None:
    """Moves each point the least that puts it `depth` inside every linearised limit, and in the box.

    Hildreth's method: coordinate ascent on the multipliers.
    """
    for row in range(len(points)):
        origin, unclipped = points[row].copy(), points[row].copy()
        multipliers = np.zeros(excess.shape[1])
        for _ in range(60):
            largest = 0.0
            for limit in range(len(multipliers)):
                slope, over, square, movable = gradient[row, limit], excess[row, limit], 0.0, 0.0
                for i in range(len(origin)):
                    over += slope[i] * (points[row, i] - origin[i])
                    square += slope[i] ** 2
                    movable += slope[i] ** 2 * (box[0, i] < unclipped[i] < box[1, i])
                over += depth * np.sqrt(square)
                if not (square > 0 and np.isfinite(over)):
                    continue
                change = max(over / max(movable, 0.55 * square), -multipliers[limit])
                multipliers[limit] += change
                largest = max(largest, abs(change) * np.sqrt(square))
                for i in range(len(origin) if change else 0):
                    unclipped[i] -= change * slope[i]
                    points[row, i] = min(max(unclipped[i], box[0, i]), box[1, i])
            if largest < 0.1 * depth:
                break
