"""Strict priorities: each goal is minimised among the settings that are within tolerance on all before it.

The ranking is solved on a model of the sensors, one goal after the other, and that answer is `best`. The
method is given the sum of the goals weighted by the answer's Lagrange multipliers, whose lowest point is
the same, so its trials gather where the model needs them. No weight depends on a goal's units.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.formula import Formula
from trimtab.controller.method import Estimate, Method
from trimtab.controller.objectives.objective import Modelled
from trimtab.controller.region import Region
from trimtab.controller.space import Space

USED = 0.8  # the share of a tolerance that is spent; the rest covers the model's error
FINEST = 1e-4  # the default tolerance without noise, as a share of a goal's reach
WIDEST = 0.02  # the search starts with this tolerance, where the valley is easy to follow, and narrows it
TRUST = 0.25  # how far from the method's estimate the model is believed
NUDGE = 1e-5
REWEIGH = np.log(2)  # a smaller change of a weight is not worth what the method must forget


class Priorities(Modelled):
    STATE = ("formula", "_response", "_weights", "_reach", "_answer")

    def __init__(
        self, formula: Formula, space: Space, region: Region, budget: int | None, tolerance: Array | None
    ) -> None:
        super().__init__(formula, space, region)
        self._tolerance = tolerance
        knobs = len(space.free)
        self._stint = max(5, 2 * knobs)  # trials between changes of the weights
        self._narrowing = 0.6 * (budget or 30 * (knobs + 1))  # trials
        self._weights = np.ones(1)  # until there is a model, only the first goal counts
        self._reach = np.zeros(1)  # how much each goal varies over the trusted box
        self._answer: Array | None = None

    def price(self, goals: Array) -> Array:
        return goals[..., : len(self._weights)] @ self._weights

    def check(self, goals: Array) -> None:
        if self._tolerance is not None and len(self._tolerance) != len(goals) - 1:
            raise ValueError(
                f"tolerance must hold {len(goals) - 1} numbers, one fewer than the priorities, "
                f"not {len(self._tolerance)}"
            )

    def learn(
        self, point: Array, readings: Array, goals: Array, context: Array | None, method: Method
    ) -> bool:
        self._response.add(point, readings, context)
        if self._response.clock % self._stint or not self._ready:
            return False
        centre = self._centre(method)
        self._reach = self._reach_around(centre)
        left = max(1 - self._response.clock / self._narrowing, 0)
        tolerance = self._tolerances(centre)
        tolerance = np.maximum(tolerance, (WIDEST * self._reach[:-1]) ** left * tolerance ** (1 - left))
        self._answer, levels = self._solve(centre, tolerance)
        weights = self._multipliers(self._answer, levels, tolerance)
        if len(weights) == len(self._weights) and np.abs(np.log(weights / self._weights)).max() < REWEIGH:
            return False
        self._weights = weights
        return True

    def estimate(self, method: Method) -> Estimate:
        if self._answer is None:
            return method.estimate()
        centre = self._centre(method)
        return self.estimate_at(self._solve(centre, self._tolerances(centre))[0])

    @property
    def _ready(self) -> bool:
        return self.formula.columns > 1 and 0 < len(self._space.free) < len(self._response) - 2

    def _centre(self, method: Method) -> Array:
        return self._region.project(self._region.grid.snap(method.estimate().point), lasting=True)

    def _reach_around(self, centre: Array) -> Array:
        steps = TRUST * np.eye(len(centre))
        values = self.expected(np.clip(np.vstack([centre, centre + steps, centre - steps]), 0, 1))
        reach = np.nan_to_num(np.abs(values - values[0]), posinf=0).max(axis=0)
        # A goal that is flat here, such as comfort inside its band, keeps the scale that it had.
        return np.where(
            reach > 0, np.maximum(reach, 0.5 * self._reach), np.where(self._reach > 0, self._reach, 1)
        )

    def _tolerances(self, centre: Array) -> Array:
        if self._tolerance is not None:
            return np.maximum(self._tolerance, 1e-3 * FINEST * self._reach[:-1])
        return np.maximum(self.scatter(centre, noisy=True), FINEST * self._reach)[:-1]

    def _solve(self, centre: Array, tolerance: Array) -> tuple[Array, Array]:
        """The ranking's answer on the model, and the level that it keeps each earlier goal below."""
        from scipy.optimize import minimize

        low, high = self._region.grid.box()
        bounds = np.array([np.maximum(low, centre - TRUST), np.minimum(high, centre + TRUST)]).T
        model = self._sloped_model()
        point, levels = centre, np.empty(0)
        for rank in range(self.formula.columns):
            limits = [_inside(self._region)] if self._region.limited else []
            if rank:
                limits.append(_below(model, levels, np.sqrt(tolerance * self._reach[:-1])[:rank]))
            found = minimize(
                _scaled(model, rank, self._reach[rank]),
                point,
                jac=True,
                method="SLSQP",
                bounds=bounds,
                constraints=limits,
                options={"maxiter": 60, "ftol": 1e-10},
            ).x
            # The solver may stop at a kink, or outside. Take the best point on the way that keeps the ranking.
            way = point + np.append(0, 1 - np.geomspace(1e-6, 1, 24) + 1e-6)[:, None] * (found - point)
            way = np.clip(way, *bounds.T)
            values = self.expected(way)
            kept = (values[:, :rank] <= levels + 0.05 * tolerance[:rank]).all(axis=1)
            kept &= self._region.allowed(way, lasting=True) & np.isfinite(values).all(axis=1)
            best = int(np.argmin(np.where(kept, values[:, rank], np.inf)))
            point = way[best]
            if rank < len(tolerance):
                levels = np.append(levels, values[best, rank] + USED * tolerance[rank])
        return point, levels

    def _multipliers(self, point: Array, levels: Array, tolerance: Array) -> Array:
        """Weights, the first of them 1, under which the goals' slopes cancel at `point`."""
        from scipy.optimize import nnls

        values, slopes = self._sloped_model()(point)
        low, high = self._region.grid.box()
        slopes = np.nan_to_num(
            slopes[:, (point > low + NUDGE) & (point < high - NUDGE)] / self._reach[:, None]
        )
        # The lightest weight that still holds an earlier goal to its tolerance, were the later one straight.
        shares = np.append(np.cumprod((self._reach[:-1] / tolerance)[::-1] ** 0.5)[::-1], 1)
        if slopes.size:
            found = nnls(slopes[:-1].T, -slopes[-1])[0]
            binding = (values[:-1] > levels - 0.5 * tolerance) & (found > 0)
            shares[:-1] = np.where(binding, np.clip(found, shares[:-1] / 30, shares[:-1] * 30), shares[:-1])
        weights = shares / self._reach
        return weights / weights[0]

    def _sloped_model(self) -> "Sloped":
        @lru_cache(maxsize=1)  # the solver asks for the goal, each constraint and their slopes one by one
        def at(key: bytes) -> tuple[Array, Array]:
            point = np.frombuffer(key)
            steps = NUDGE * np.eye(len(point))
            ups, downs = np.minimum(point + steps, 1), np.maximum(point - steps, 0)
            values = self.expected(np.vstack([point, ups, downs]))
            return values[0], (values[1 : len(point) + 1] - values[len(point) + 1 :]).T / (
                ups - downs
            ).diagonal()

        return lambda point: at(point.tobytes())


Sloped = Callable[[Array], tuple[Array, Array]]  # a point to the goals, and their slopes [goal, axis]


def _scaled(model: Sloped, rank: int, unit: float) -> Callable[[Array], tuple[float, Array]]:
    return lambda point: (model(point)[0][rank] / unit, model(point)[1][rank] / unit)


def _below(model: Sloped, levels: Array, units: Array) -> dict:
    return {
        "type": "ineq",
        "fun": lambda point: (levels - model(point)[0][: len(levels)]) / units,
        "jac": lambda point: -model(point)[1][: len(levels)] / units[:, None],
    }


def _inside(region: Region) -> dict:
    return {
        "type": "ineq",
        "fun": lambda point: -region.linearise(point[None], lasting=True)[0][0],
        "jac": lambda point: -region.linearise(point[None], lasting=True)[1][0],
    }
