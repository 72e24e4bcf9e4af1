"""The legal values of each knob: its range, its resolution and its largest step."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.compiled import kernel

LOW, HIGH, MAX_STEP, RESOLUTION, PINNED = range(5)
SLACK = 1e-9  # in steps of the grid: absorbs the rounding in 0.3 / 0.1


class Grid:
    """Works in any units. The rows share one table, since each argument of a kernel costs time."""

    def __init__(self, low: Array, high: Array, max_step: Array, resolution: Array) -> None:
        self.table = np.array([low, high, max_step, resolution, np.full(len(low), np.nan)], dtype=float)
        # `pinned` is NaN for a free knob, and the value of a frozen one.
        self.low, self.high, self.max_step, self.resolution, self.pinned = self.table

    def snap(self, points: Array) -> Array:
        """The nearest legal values, however far away. Batched over leading axes."""
        return self.step(np.full(len(self.low), np.nan), points)

    def step(self, origin: Array, points: Array) -> Array:
        """The nearest legal values within one step of `origin`. Batched over leading axes."""
        moved = np.array(points, dtype=float, order="C")
        if moved.size:
            _legalise_rows(self.table, origin, moved.reshape(-1, len(origin)))
        return moved

    def box(self, origin: Array | None = None) -> Array:
        """The lowest and the highest legal values, within one step of `origin` if it is given."""
        ends = np.array([self.low, self.high])
        return self.snap(ends) if origin is None else self.step(origin, ends)


@kernel
def legalise(table: Array, origin: Array, point: Array) -> bool:
    """Makes `point` legal in place, and returns whether a step limit held it back."""
    held_back = False
    for i in range(len(point)):
        low, high, reach, resolution = table[LOW, i], table[HIGH, i], table[MAX_STEP, i], table[RESOLUTION, i]
        wanted = point[i] if np.isnan(table[PINNED, i]) else table[PINNED, i]
        wanted = min(max(wanted, low), high)
        floor, ceiling = low, high
        if not np.isnan(origin[i]):
            here = min(max(origin[i], low), high)
            floor, ceiling = max(low, here - reach), min(high, here + reach)
            # The sums above round, and a step must not pass its limit even by the last bit.
            if here - floor > reach:
                floor = np.nextafter(floor, here)
            if ceiling - here > reach:
                ceiling = np.nextafter(ceiling, here)
        value = min(max(wanted, floor), ceiling)
        if resolution > 0:
            first = np.ceil((floor - low) / resolution - SLACK)
            last = np.floor((ceiling - low) / resolution + SLACK)
            value = min(low + resolution * min(max(np.rint((value - low) / resolution), first), last), high)
            held_back |= abs(value - wanted) > resolution * (1 - SLACK)
        else:
            held_back |= abs(value - wanted) > SLACK * (high - low)
        point[i] = value
    return held_back


@kernel
def _legalise_rows(table: Array, origin: Array, points: Array) -> None:
    for row in range(len(points)):
        legalise(table, origin, points[row])


@kernel
def to_cube(table: Array, setting: Array, point: Array) -> bool:
    """Writes the place of `setting` in the cube to `point`, and returns whether `setting` is finite."""
    axis = 0
    for i in range(len(setting)):
        if not np.isfinite(setting[i]):
            return False
        if table[HIGH, i] > table[LOW, i]:
            point[axis] = (setting[i] - table[LOW, i]) / (table[HIGH, i] - table[LOW, i])
            axis += 1
    return True


@kernel
def advance(table: Array, target: Array, setting: Array, point: Array) -> bool:
    """Moves `setting` one legal step toward `target`, a point of the cube. Returns whether it arrived.

    `point` receives the new place in the cube. All of an ask is in this one call, for speed.
    """
    origin = setting.copy()
    axis = 0
    for i in range(len(setting)):
        low, span = table[LOW, i], table[HIGH, i] - table[LOW, i]
        if span > 0:
            if target[axis] == -low / span:
                setting[i] = 0.0
            elif not np.isnan(target[axis]):  # a method's NaN must never reach a device
                setting[i] = low + target[axis] * span
            axis += 1
    held_back = legalise(table, origin, setting)
    to_cube(table, setting, point)
    return not held_back
