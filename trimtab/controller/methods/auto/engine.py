"""A Gaussian process per sensor over the recent trials, and a search around its best point."""

import math

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.method import Estimate, Method, Observation, Problem

WINDOW = 60


class Auto(Method):
    STATE = ("points", "values", "best", "cost", "error", "started")

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.points: list[Array] = []
        self.values: list[Array] = []
        self.best, self.cost, self.error = problem.start.copy(), math.nan, math.nan
        self.started = False

    def tell(self, observation: Observation) -> None:
        if math.isfinite(observation.cost):
            readings = np.array([observation.cost]) if observation.readings is None else observation.readings
            self.points = [*self.points[1 - WINDOW :], observation.point.copy()]
            self.values = [*self.values[1 - WINDOW :], readings.copy()]
            if math.isnan(self.cost):
                self.best, self.cost = observation.point.copy(), observation.cost

    def estimate(self) -> Estimate:
        return Estimate(self.best.copy(), self.cost, self.error)

    def ask(self, context: Array | None) -> Array:
        problem, rng = self.problem, self.problem.rng
        if not self.started:
            self.started = True
            return problem.start
        radius = 0.05
        if len(self.points) > 2:
            steps = rng.standard_normal((200, problem.knobs)) * np.geomspace(0.002, 0.1, 200)[:, None]
            steps[0] = 0
            candidates = problem.region.grid.snap(self.best + steps)
            costs = np.where(problem.region.allowed(candidates), self._predict(candidates), np.inf)
            winner = int(np.argmin(costs))
            if math.isfinite(costs[winner]):
                self.best, self.cost, self.error = candidates[winner], float(costs[winner]), 0.0
            radius = max(0.01, 0.1 / math.sqrt(len(self.points)))
        probes = problem.region.reachable(self.best + radius * rng.standard_normal((20, problem.knobs)))
        return probes[np.argmax(problem.region.allowed(probes))]

    def _predict(self, candidates: Array) -> Array:
        points, values = np.array(self.points), np.array(self.values)

        def kernel(a: Array, b: Array) -> Array:
            squares = (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T
            return np.exp(-squares / (0.15 * max(self.problem.knobs, 1)))

        mean = values.mean(0)
        weights = np.linalg.solve(kernel(points, points) + 1e-3 * np.eye(len(points)), values - mean)
        readings = mean + kernel(candidates, points) @ weights
        costs = self.problem.cost(readings, candidates) if self.problem.cost else readings[:, 0]
        return np.where(np.isfinite(costs), costs, np.inf)
