"""The limits, as excesses: how far past each one a point may be. At most 0 is safe."""

from collections.abc import Callable

import numpy as np

from trimtab.controller.arrays import Array, Mask
from trimtab.controller.formula import Formula
from trimtab.controller.grid import Grid
from trimtab.controller.kriging import squared_distances
from trimtab.controller.response import Response
from trimtab.controller.space import Space
from trimtab.controller.state import Stateful

# Standard deviations between a trial's expected reading and its limit. One-sided, 2.8 is passed in
# 0.3% of the trials on the very edge; 6.5 leaves room for a year of trials and for a model that is wrong.
DOUBT, STRICT_DOUBT = 2.8, 6.5
RETURN_DOUBT = 2.3
# How far a trial may lie from the nearest earlier one: a load can be flat for long and then soar.
STRIDE, STRICT_STRIDE = 0.2, 0.1
OVERSHOOT_MEMORY = 0.995  # per trial
MISS = 3.3  # standard deviations
DISTRUST_MEMORY = 0.995  # per trial
NUDGE = 1e-6  # for finite differences in the cube


class ExactLimits(Stateful):
    """Limits on the knobs alone: `knob_limits`, and each column of `limits` that ignores the readings."""

    STATE = ("columns", "_readings", "_limits")

    def __init__(
        self, space: Space, start: Array, on_knobs: Callable[[Array], Array] | None, limits: Formula | None
    ) -> None:
        self._space, self._limits = space, limits
        self._on_knobs = Formula("knob_limits", lambda _, x: on_knobs(x)) if on_knobs else None
        self._readings = np.empty(0)  # any readings will do for the columns that ignore them
        self.columns = np.empty(0, dtype=bool)
        if self._on_knobs and (
            (values := self._on_knobs.one(self._readings, start)) is None or values.max() > 0
        ):
            raise ValueError(f"start must keep knob_limits, but at {start} they come to {values}")

    @property
    def active(self) -> bool:
        return self._on_knobs is not None or bool(self.columns.any())

    def learn(self, readings: Array, setting: Array, values: Array) -> None:
        """A column is exact for as long as other readings, however wild, leave it the same."""
        assert self._limits
        if not len(self.columns):
            self._readings, self.columns = readings, np.ones(len(values), dtype=bool)
        if self.columns.any():
            wild = np.array([[0], [np.nan], [1e30], [-1e30], [1]]) + self._readings
            self.columns &= (self._limits.many(wild, setting) == values).all(axis=0)

    def hold(self, settings: Array) -> Mask:
        return (self._at(settings) <= 0).all(axis=-1)

    def hold_at(self, points: Array) -> Mask:
        return self.hold(self._space.legal(points))

    def linearise(self, points: Array) -> tuple[Array, Array]:
        """The values [point, limit] and their gradients [point, limit, axis]."""
        nudges = np.where(points > 0.5, -NUDGE, NUDGE)  # inward, since a limit may be undefined outside
        around = points[:, None] + nudges[:, None] * np.eye(points.shape[1] + 1, points.shape[1], k=-1)
        values = self._at(self._space.to_user(around))
        return values[:, 0], ((values[:, 1:] - values[:, :1]) / nudges[..., None]).transpose(0, 2, 1)

    def _at(self, settings: Array) -> Array:
        parts = [np.empty((*settings.shape[:-1], 0))]
        if self._on_knobs:
            parts.append(self._on_knobs.many(self._readings, settings))
        if self._limits and self.columns.any():
            parts.append(self._limits.many(self._readings, settings)[..., self.columns])
        return np.concatenate(parts, axis=-1)


class LearnedLimits(Stateful):
    """Limits on readings. A point is allowed when even a pessimistic forecast of its readings keeps them."""

    STATE = ("response", "ever_kept", "_zeros", "_overshoot", "_previous", "_boldness", "_distrust")

    def __init__(self, grid: Grid, strict: bool) -> None:
        self._strict = strict
        knobs = len(grid.low)
        self._stride = (STRICT_STRIDE if strict else STRIDE) * np.sqrt(max(knobs, 2) / 2)
        self._stride = max(self._stride, 1.01 * grid.resolution.max(initial=0))
        self.response = Response(knobs, caution=1.0)
        self.ever_kept = False
        self._zeros = np.empty(0)  # per limit: how often it was exactly 0; -inf once it was below
        self._overshoot = np.empty(0)  # how far single ticks have gone beyond the trials' means
        self._previous: Array | None = None
        self._boldness = 1.0  # divides the doubt
        self._distrust = 1.0  # multiplies it, after forecasts have missed by more than they admitted

    @property
    def active(self) -> bool:
        return len(self.response) > 0

    @property
    def switches(self) -> Mask:
        """The limits that read 0 wherever they hold, such as max(0, ...), and so give no warning."""
        return self._zeros >= 2

    def learn(self, point: Array, values: Array | None, peak: Array | None, context: Array | None) -> None:
        if peak is not None and not np.isfinite(peak).all():
            peak = None
        if values is None and peak is not None and (peak > 0).any():
            values = peak  # cut short by a breach: all that is known of this setting is that it got so far
        self.response.add(point, values, context)
        if values is None:
            return
        if not len(self._zeros):
            self._zeros, self._overshoot = np.zeros((2, len(values)))
        self._zeros = np.where(values < 0, -np.inf, self._zeros + (values == 0))
        missed = self.response.surprise > MISS
        self._distrust = min(self._distrust * 1.4, 4) if missed else max(self._distrust * DISTRUST_MEMORY, 1)
        self.ever_kept |= bool((values <= 0).all())
        if peak is not None and self._previous is not None:
            # A trial begins where the one before it ended, so that much of its peak is no overshoot.
            beyond = peak - np.maximum(values, self._previous)
            self._overshoot = np.maximum(self._overshoot * OVERSHOOT_MEMORY, beyond)
        self._previous = values

    def note_stall(self, granted: Array, wanted: Array) -> None:
        """One step of a coarse knob can be longer than caution allows. Then caution must give way."""
        tried = self.response.points
        stalled = (np.abs(tried - granted).max(axis=1) < 1e-9).any() and np.abs(wanted - granted).max() > 1e-9
        explored = self._strict and len(np.unique(tried, axis=0)) > 2 * len(wanted)
        self._boldness = (
            min(self._boldness * 2, 64) if stalled and not explored else max(self._boldness / 2, 1)
        )

    def excess(self, points: Array, context: Array | None, lasting: bool) -> Array:
        mean, error = self.response.fit.predict(points, context)
        doubt, floor, headroom = self._margins(lasting)
        return mean + np.hypot(doubt * error, floor) + headroom

    def linearise(self, points: Array, context: Array | None, lasting: bool) -> tuple[Array, Array]:
        """The excesses [point, limit] and their gradients [point, limit, axis]."""
        doubt, floor, headroom = self._margins(lasting)
        upper, gradient = self.response.fit.upper(points, context, doubt, floor)
        return upper + headroom, gradient

    def excess_on_return(self, point: Array, context: Array | None) -> Array:
        """For a setting that has been tried, where only drift is in doubt and the model overstates it."""
        if np.abs(self.response.points - point).max(axis=1).min() > 1e-6:
            return np.full(len(self._zeros), np.inf)
        mean, error = self.response.fit.predict(point[None], context)
        _, floor, headroom = self._margins(lasting=False)
        return mean[0] + np.hypot(RETURN_DOUBT * error[0], floor) + headroom

    def straying(self, points: Array) -> tuple[Array, Array]:
        """The excess [point, 1] over the stride, and its gradient [point, 1, axis]."""
        tried = self.response.points
        away = (points - tried[squared_distances(points, tried).argmin(axis=1)])[:, None]
        distance = np.linalg.norm(away, axis=-1)
        return distance - self._stride, away / np.maximum(distance, 1e-12)[..., None]

    def danger(self, points: Array, context: Array | None) -> Array:
        """Ranks points, per limit, when none is allowed. Roughly a distance in the cube."""
        fit = self.response.fit
        mean, error = fit.predict(points, context)
        return (mean + 0.25 * error + DOUBT * fit.noise + self._overshoot) / fit.signal

    def _margins(self, lasting: bool) -> tuple[float, Array, Array]:
        """Standard errors of the forecast, room for the noise of a reading, and room for overshoot."""
        doubt, floor = DOUBT, self.response.fit.noise * (0 if lasting else DOUBT)
        if self._strict:
            # The risk per trial falls as trials add up, so that its sum stays small and the start is brisk.
            doubt = min(DOUBT + 0.6 * np.log(max(self.response.clock / 3, 1)), STRICT_DOUBT)
            floor = self.response.fit.noise * max(doubt, 5)
        return (
            doubt * self._distrust / (1 if lasting else self._boldness),
            floor,
            self._overshoot * (1.5 if self._strict else 1),
        )
