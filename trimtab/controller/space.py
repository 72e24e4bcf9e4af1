"""The user's units on one side, the methods' unit cube on the other."""

import numpy as np
from numpy.typing import ArrayLike

from trimtab.controller.arrays import Array
from trimtab.controller.grid import Grid


def numbers(name: str, value: ArrayLike) -> Array:
    try:
        return np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, not {value!r}") from None


def _per_knob(name: str, value: ArrayLike, knobs: int) -> Array:
    values = numbers(name, value)
    if values.shape not in ((), (knobs,)):
        raise ValueError(f"{name} must be one number, or one for each of the {knobs} knobs, not {value!r}")
    return np.broadcast_to(values, knobs).copy()


class Space:
    """Knobs whose range is a single value have no axis in the cube."""

    def __init__(self, bounds: ArrayLike, max_step: ArrayLike | None, resolution: ArrayLike | None) -> None:
        box = numbers("bounds", bounds)
        if box.ndim != 2 or box.shape[1] != 2 or not len(box):
            raise ValueError(f"bounds must be one (low, high) pair per knob, not {bounds!r}")
        low, high = box.T
        if not (np.isfinite(box).all() and (low <= high).all()):
            raise ValueError(f"bounds must be finite, with low at most high, not {bounds!r}")
        steps = _per_knob("max_step", np.inf if max_step is None else max_step, len(box))
        grain = _per_knob("resolution", 0 if resolution is None else resolution, len(box))
        if not (steps > 0).all():
            raise ValueError(f"max_step must be above 0, not {max_step!r}")
        if not (np.isfinite(grain) & (grain >= 0)).all():
            raise ValueError(f"resolution must be 0 or a positive number, not {resolution!r}")
        if (steps < grain).any():
            raise ValueError("max_step is below resolution, so a knob could never move")
        self.knobs = len(box)
        self.grid = Grid(low, high, steps, grain)
        self.free = np.flatnonzero(high > low)
        self._low, self._span = low[self.free], (high - low)[self.free]
        self.cube = Grid(
            np.zeros(len(self.free)),
            np.ones(len(self.free)),
            steps[self.free] / self._span,
            grain[self.free] / self._span,
        )

    def setting(self, name: str, value: ArrayLike) -> Array:
        """Checks a setting that the user passed as the argument `name`."""
        x = np.atleast_1d(numbers(name, value))
        if x.shape != (self.knobs,) or not np.isfinite(x).all():
            raise ValueError(f"{name} must be {self.knobs} finite numbers, one per knob, not {value!r}")
        return x

    def to_cube(self, settings: Array) -> Array:
        return (settings[..., self.free] - self._low) / self._span

    def to_user(self, points: Array) -> Array:
        settings = np.empty((*points.shape[:-1], self.knobs))
        settings[...] = self.grid.low
        settings[..., self.free] += points * self._span
        return settings
