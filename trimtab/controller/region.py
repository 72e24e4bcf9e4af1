"""Where the next trial may lie, in the unit cube."""

import numpy as np

from trimtab.controller.arrays import Array, Mask
from trimtab.controller.grid import Grid
from trimtab.controller.state import Stateful


class Region(Stateful):
    """The tuner enforces all of this on every ask. A method that consults it first chooses better."""

    STATE = ("anchor",)

    def __init__(self, grid: Grid, start: Array) -> None:
        self.grid = grid
        self.anchor = start.copy()  # the latest ask, from which the next step is measured

    def reachable(self, points: Array) -> Array:
        """The nearest points that the next ask can be: in the box, on the grid, within `max_step`."""
        return self.grid.step(self.anchor, points)

    def allowed(self, points: Array) -> Mask:
        """Which points are expected to keep the limits and to give a measurement."""
        return np.ones(points.shape[:-1], dtype=bool)
