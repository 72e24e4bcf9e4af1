"""A learned monotone map that turns a peak, or a steep-sided pit, into something like a bowl."""

import numpy as np

from trimtab.controller.arrays import Array


class Warp:
    """z = log(1 + u / pit) - log(1 - u / (1 + peak)), for a cost u scaled to run from 0 to 1.

    It is nearly straight when both shapes are large. Its slope at the lowest cost is 1.
    """

    def __init__(self, costs: Array, shape: Array) -> None:
        self.low = costs.min()
        self.span = costs.max() - self.low or 1.0
        self.pit, self.roof = np.exp(shape[0]), 1 + np.exp(shape[1])
        self.gain = 1 / self.pit + 1 / self.roof

    def forward(self, costs: Array) -> tuple[Array, Array]:
        """The warped costs and the slope there. Each logarithm goes on straight where it would blow up."""
        u = (costs - self.low) / self.span
        above, below = self.pit + np.maximum(u, 0), self.roof - np.minimum(u, 1)
        z = (
            np.log(above / self.pit * self.roof / below)
            + np.minimum(u, 0) / above
            + np.maximum(u - 1, 0) / below
        )
        return z / self.gain, (1 / above + 1 / below) / self.gain

    def backward(self, z: Array) -> Array:
        odds = np.exp(np.clip(z * self.gain, 0, 50))
        u = self.roof * self.pit * (odds - 1) / (self.roof + self.pit * odds) + np.minimum(z, 0)
        return self.low + self.span * u
