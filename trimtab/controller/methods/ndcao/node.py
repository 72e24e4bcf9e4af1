"""The central node: it joins the agents' proposals, and tells each agent its part of the outcome."""

import math
from collections.abc import Sequence

import numpy as np

from trimtab.controller.arrays import Array, Indices
from trimtab.controller.method import Estimate, Method, Observation, Problem
from trimtab.controller.methods.ndcao.agent import Agent, Brief, Outcome

LARGEST_BLOCK = 50  # an agent's work grows with the square of its block
COST_MEMORY = 6  # trials
NUDGE = 1e-6


class Ndcao(Method):
    """`sensors` lists, for each agent, the readings that it models. By default each models them all."""

    STATE = ("agents", "_started", "_told", "_level", "_scatter")

    def __init__(self, problem: Problem, sensors: Sequence[Sequence[int]] | None = None) -> None:
        super().__init__(problem)
        self.blocks = problem.blocks or _even_blocks(problem.knobs)
        if sensors is not None and len(sensors) != len(self.blocks):
            raise ValueError(f"sensors must hold one list for each of the {len(self.blocks)} agents")
        self._sensors = None if sensors is None else [np.array(seen, dtype=np.intp) for seen in sensors]
        grid = problem.region.grid
        self.agents = [
            self.recruit(
                place,
                Brief(
                    problem.start[block],
                    grid.resolution[block],
                    grid.max_step[block],
                    problem.budget,
                    int(problem.rng.integers(2**53)),
                ),
            )
            for place, block in enumerate(self.blocks)
        ]
        self._started = False
        self._told = 0
        self._level = self._scatter = 0.0
        self._point = problem.start.copy()

    def recruit(self, place: int, brief: Brief) -> Agent:
        return Agent(brief)

    def ask(self, context: Array | None) -> Array:
        if not self._started:
            return self.problem.start
        for agent, block in zip(self.agents, self.blocks, strict=True):
            self._point[block] = agent.probe
        return self._point

    def tell(self, observation: Observation) -> None:
        point, cost, readings, _, asked = observation
        if asked and not math.isnan(cost):
            self._average(cost - sum([agent.premium for agent in self.agents]))
        self._started |= asked
        if readings is None:
            for agent, block in zip(self.agents, self.blocks, strict=True):
                agent.learn(Outcome(point[block], cost, asked))
            return
        by_reading, by_knob = self.slopes(readings, point)
        for place, (agent, block) in enumerate(zip(self.agents, self.blocks, strict=True)):
            seen = slice(None) if self._sensors is None else self._sensors[place]
            slopes = np.concatenate([by_reading[seen], by_knob[block]])
            agent.learn(Outcome(point[block], cost, asked, readings[seen], slopes))

    def estimate(self) -> Estimate:
        point = self.problem.start.copy()
        for agent, block in zip(self.agents, self.blocks, strict=True):
            point[block] = agent.centre
        error = math.sqrt(self._scatter / min(self._told, 2 * COST_MEMORY)) if self._told > 1 else math.nan
        return Estimate(point, self._level if self._told else math.nan, error)

    def goal_changed(self) -> None:
        self._told = 0

    def slopes(self, readings: Array, point: Array) -> tuple[Array, Array]:
        """Of the cost, for each reading and for each knob with the readings held still."""
        assert self.problem.cost is not None
        count = len(readings)
        nudges = NUDGE * np.concatenate([np.where(readings, np.abs(readings), 1), np.where(point < 0.5, 1, -1)])
        rows = np.concatenate([readings, point]) + np.eye(len(nudges) + 1, len(nudges), -1) * nudges
        with np.errstate(all="ignore"):
            costs = self.problem.cost(rows[:, :count], rows[:, count:])
            slopes = (costs[1:] - costs[0]) / nudges
        slopes[~np.isfinite(slopes)] = 0
        return slopes[:count], slopes[count:]

    def _average(self, cost: float) -> None:
        self._told += 1
        weight, gap = 1 / min(self._told, COST_MEMORY), cost - self._level
        self._level += weight * gap
        self._scatter = (1 - weight) * (self._scatter + weight * gap * gap)


def _even_blocks(knobs: int) -> tuple[Indices, ...]:
    return tuple(np.array_split(np.arange(knobs), math.ceil(knobs / LARGEST_BLOCK))) if knobs else ()
