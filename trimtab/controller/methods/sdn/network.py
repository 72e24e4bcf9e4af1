"""Cells over blocks of knobs. They share the one feedback signal by taking turns, a cycle each."""

import math

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.method import Estimate, Method, Observation, Problem
from trimtab.controller.methods.sdn.cell import Cell


class Sdn(Method):
    STATE = ("_cells", "_turn", "_origin", "_path", "_cost", "_error", "_lowest", "_lead")

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._blocks = problem.blocks or (np.arange(problem.knobs),)
        grid = problem.region.grid
        self._cells = [
            Cell(grid.resolution[block], grid.max_step[block], problem.budget is None) for block in self._blocks
        ]
        self._turn = 0
        self._origin = problem.start.copy()
        self._cost = self._error = math.nan
        self._lowest = math.inf
        self._lead: Array | None = None  # a trial that nobody asked for, and that beat all others
        self._begin_cycle()

    def ask(self, context: Array | None) -> Array:
        return self._path[self._cells[self._turn].timer.step]

    def tell(self, observation: Observation) -> None:
        cell, cost = self._cells[self._turn], observation.cost
        if cost < self._lowest:
            self._lowest, self._lead = cost, None if observation.asked else observation.point.clip(0, 1)
        if not observation.asked:
            return
        self._path[cell.timer.step] = observation.point
        if cell.feed(cost):
            block = self._blocks[self._turn]
            self._origin[block], self._cost, self._error = cell.review(self._path.take(block, axis=1))
            if self._lead is not None:
                self._origin, self._cost, self._lead = self._lead, self._lowest, None
            self._turn = (self._turn + 1) % len(self._cells)
            self._begin_cycle()

    def estimate(self) -> Estimate:
        if self._lead is not None:
            return Estimate(self._lead, self._lowest, self._error)
        return Estimate(self._origin, self._cost, self._error)

    def goal_changed(self) -> None:
        self._lowest, self._lead, self._cost = math.inf, None, math.nan
        self._cells[self._turn].timer.step = 0
        self._begin_cycle()

    def _begin_cycle(self) -> None:
        block = self._blocks[self._turn]
        spiral = self._cells[self._turn].spiral(self._origin[block], self.problem.rng)
        self._path = np.empty((len(spiral), len(self._origin)))
        self._path[:] = self._origin
        self._path[:, block] = spiral
