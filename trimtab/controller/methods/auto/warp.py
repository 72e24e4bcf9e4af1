"""A learned monotone map that turns a peak, or a steep-sided pit, into something like a bowl."""

import numpy as np

from trimtab.controller.arrays import Array

# Any sharper, and a wild reading could pass for a feature of the plant.
SHARPEST_PIT = 0.002
SHARPEST_PEAK = 0.03


class Warp:
    """z = log(1 + u / pit) - log(1 - u / (1 + peak)), for a cost u scaled to run from 0 to 1.

    It is nearly straight when both shapes are large. Its slope at the lowest cost is 1.
    """

    def __init__(self, costs: Array, shape: Array) -> None:
        self.low = costs.min()
        self.span = costs.max() - self.low or 1.0
        self.pit, self.roof = SHARPEST_PIT + np.exp(shape[0]), 1 + SHARPEST_PEAK + np.exp(shape[1])
        self.gain = 1 / self.pit + 1 / self.roof

    def forward(self, costs: Array) -> tuple[Array, Array]:
        """The warped costs and the slope there. Each logarithm goes on straight where it would blow up."""
        u = (costs - self.low) / self.span
        above, below = self.pit + np.maximum(u, 0), self.roof - np.clip(u, 0, 1)
        z = np.log(above / self.pit * self.roof / below) + np.maximum(u - 1, 0) / below
        return z / self.gain + np.minimum(u, 0), (1 / above + 1 / below) / self.gain

    def backward(self, z: Array) -> Array:
        odds = np.exp(np.clip(z * self.gain, 0, 50))
        u = self.roof * self.pit * (odds - 1) / (self.roof + self.pit * odds) + np.minimum(z, 0)
        return self.low + self.span * u
