"""One goal, and the base of the objectives that weigh several."""

from typing import ClassVar

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.formula import Formula
from trimtab.controller.method import Estimate, Method
from trimtab.controller.region import Region
from trimtab.controller.response import Response
from trimtab.controller.space import Space
from trimtab.controller.state import Stateful

# Fixed draws of noise, so that an estimate uses none of the tuner's random numbers.
DRAWS = 32


class Objective(Stateful):
    STATE: ClassVar[tuple[str, ...]] = ("formula",)

    def __init__(self, formula: Formula, space: Space, region: Region) -> None:
        self.formula = formula
        self._space, self._region = space, region

    def cost(self, readings: Array, points: Array) -> Array:
        """What the method is given: batched, and of points in the cube."""
        return self.price(self.goals(readings, points))

    def goals(self, readings: Array, points: Array) -> Array:
        return self.formula.many(readings, self._space.to_user(points))

    def price(self, goals: Array) -> Array:
        return goals[..., 0]

    def check(self, goals: Array) -> None:
        """Raises ValueError if these goals do not fit the other arguments."""

    def learn(
        self, point: Array, readings: Array, goals: Array, context: Array | None, method: Method
    ) -> bool:
        """Sees each trial before it is priced. Returns whether prices have changed."""
        return False

    def estimate(self, method: Method) -> Estimate:
        return method.estimate()

    def goal_changed(self) -> None:
        """The user's function now gives other values for the same readings."""


class Modelled(Objective):
    """Keeps its own model of the sensors, so that it can weigh the goals whatever the method is."""

    def __init__(self, formula: Formula, space: Space, region: Region) -> None:
        super().__init__(formula, space, region)
        self._response = Response(len(space.free))

    def expected(self, points: Array) -> Array:
        """The goals [point, goal] of the readings expected at these points."""
        return self.goals(self._response.fit.mean(points, self._region.context), points)

    def scatter(self, point: Array, noisy: bool) -> Array:
        """How far each goal may be from what is expected: the model's doubt, and a reading's noise if `noisy`."""
        fit = self._response.fit
        mean, error = fit.predict(point[None], self._region.context)
        spread = np.hypot(error, fit.noise) if noisy else error
        draws = np.random.default_rng(0).standard_normal((DRAWS, mean.size))
        misses = self.goals(mean + spread * draws, point) - self.goals(mean, point)
        return np.sqrt(np.nan_to_num(misses**2).mean(axis=0))

    def estimate_at(self, point: Array) -> Estimate:
        """Its cost is the first goal."""
        return Estimate(point, float(self.expected(point[None])[0, 0]), float(self.scatter(point, False)[0]))
