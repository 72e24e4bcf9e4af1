"""The cycle: learn from the new trials, move the best setting on the model, plan probes around it."""

import math
from typing import Any

import numpy as np

from trimtab.controller.arrays import Array, Indices
from trimtab.controller.method import Estimate, Method, Observation, Problem
from trimtab.controller.methods.auto.expansion import Expansion
from trimtab.controller.methods.auto.landscape import Landscape
from trimtab.controller.methods.auto.model import Model
from trimtab.controller.methods.auto.probing import plan_probes, roam
from trimtab.controller.methods.auto.search import descend, settle
from trimtab.controller.methods.auto.subject import price
from trimtab.controller.methods.auto.trials import Log

FIRST_STEP = 0.05
OPENING = 3  # trials before the model chooses
BOLD = 60.0
TRACK = 1.5
ROAM = (0.2, 0.55)
ROAMD = 10
GROW = 1.5
TURN = 100  # with more free knobs, groups of this size take turns
WINDOW = 110
PERK = 4.0
ROUND = 8.0
REPEATS = 4
STENCIL = 1.0


class Auto(Method):
    CONSULTS_REGION = True
    STATE = (
        "_log",
        "_model",
        "_best",
        "_reach",
        "_queue",
        "_repeat",
        "_round",
        "_rounds",
        "_planned_for",
        "_repriced",
    )

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._log, self._model = Log(), Model(problem)
        self._best = Estimate(problem.start.copy(), math.nan, math.nan)
        self._reach = 0.1  # how unsure the best setting is, in the model's metric
        self._queue: list[Array] = []  # the rest of this round's probes
        self._repeat = False  # whether this round repeats each probe
        self._round, self._rounds = 1, 0  # the trials in the latest round, and the rounds so far
        self._planned_for: Array = np.empty(0)  # the context of this round
        self._repriced = False
        self._learned: Model | None = None  # a cache: the model once it has taken in the log

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._best, self._learned = Estimate(*self._best), None

    def tell(self, observation: Observation) -> None:
        self._log.add(observation, self._repeat and observation.asked)
        self._learned = None
        if not observation.asked:
            self._queue = []

    def goal_changed(self) -> None:
        self._queue, self._repriced, self._learned = [], True, None

    def estimate(self) -> Estimate:
        if self._queue or not (len(self._log) or self._repriced):
            return self._best._replace(point=self._best.point.copy())
        return self._review(self._caught_up(), self._planned_for)[0]

    def ask(self, context: Array | None) -> Array:
        if not self._log.clock:
            return self.problem.start
        context = self._log.context if context is None else context
        if not self._queue or self._context_moved(context):
            self._queue = self._plan(context)
            self._round = len(self._queue)
        return self.problem.region.reachable(self._queue.pop(0))

    def _context_moved(self, context: Array) -> bool:
        if not len(context) or self._model.trials is None:
            return False
        past = self._model.trials.inputs[:, self.problem.knobs :]
        return past.shape[1] != len(context) or bool(
            (abs(context - self._planned_for) > past.std(0) / 4).any()
        )

    def _caught_up(self) -> Model:
        if self._learned is None:
            halfway = self._log.clock + (self._round - 1) / 2
            self._learned = self._model.learned(self._log.fresh(), halfway, self._repriced)
        return self._learned

    def _turn(self, rounds: int) -> Indices:
        free = np.flatnonzero(np.isnan(self.problem.region.grid.pinned))
        groups = max(math.ceil(len(free) / TURN), 1)
        return np.array_split(free, groups)[rounds % groups]

    def _review(self, model: Model, context: Array) -> tuple[Estimate, Expansion | None]:
        """The best setting, given all that was told. Changes nothing."""
        pinned, free = self.problem.region.grid.pinned, self._turn(self._rounds)
        point = np.where(np.isnan(pinned), self._best.point, pinned)
        if model.trials is None:
            return Estimate(point, math.nan, math.nan), None
        if model.evidence is None or not len(free):
            last = model.trials.take(np.argsort(model.trials.values[:, -1], kind="stable")[:1])
            point = np.where(np.isnan(pinned), last.inputs[0, : len(point)], pinned)
            return Estimate(point, float(last.values[0, -1]), math.nan), None
        landscape = Landscape(model, context, free)
        rivals = model.trials.inputs[:, : len(point)]
        if self.problem.budget is None and not self._log.unasked:
            rivals = rivals[:0]
        local = descend(landscape, point, np.where(np.isnan(pinned), rivals, pinned), self._reach)
        return settle(local), local

    def _plan(self, context: Array) -> list[Array]:
        problem, model = self.problem, self._caught_up()
        self._best, local = self._review(model, context)
        self._model, self._learned, self._repriced, self._repeat = model, None, False, False
        self._planned_for, self._rounds = context.copy(), self._rounds + 1
        self._log.clear()
        if model.suspects:
            return [model.suspects.inputs[-1, : problem.knobs]]
        if local is None or model.trials is None or model.trials.rows < OPENING - model.wiring.any():
            if model.trials:
                model.trials = model.trials.take(slice(-WINDOW, None))
            return [self._opening(model)]
        self._reach = float(np.clip(STENCIL * local.unsure, 1e-3, 0.2))
        if not np.array_equal(free := self._turn(self._rounds), local.landscape.free):
            local = Expansion(Landscape(model, context, free), local.point, self._reach)
        sensors = max(len(model.sensors), 1)
        window = int(WINDOW + PERK * len(free) / sensors**0.5) if problem.knobs <= TURN else 200
        if problem.budget:
            window = max(window, 200)
        probes = self._probes(model, local, sensors, model.trials.rows >= window)
        if (surplus := model.trials.rows - window) > 0:
            worth = local.worth(problem.rng)
            worth[-10:] = np.inf
            model.trials = model.trials.take(np.sort(np.argsort(worth, kind="stable")[surplus:]))
        return probes

    def _probes(self, model: Model, local: Expansion, sensors: int, full: bool) -> list[Array]:
        problem, knobs = self.problem, len(local.landscape.free)
        left = problem.budget - self._log.clock if problem.budget else 0
        if left > 0 and ROAM[0] < self._log.clock / problem.budget < ROAM[1] and knobs <= ROAMD:
            return [roam(local, problem.rng)]
        tried = model.trials.inputs[:, local.landscape.free]
        widest = min(0.3, max(FIRST_STEP, GROW * np.sqrt(((tried - tried.mean(0)) ** 2).mean(1).max())))
        count = max(1, min(int(knobs / sensors / ROUND), model.trials.rows // 3))
        probes, noisiness = plan_probes(local, problem.rng, count, BOLD if problem.budget else TRACK, widest)
        repeats = int(np.clip(noisiness, 1, REPEATS)) if full else 1
        self._repeat = repeats > 1
        return list(np.repeat(probes, repeats, axis=0))[: left if left > 0 else None]

    def _opening(self, model: Model) -> Array:
        """A step on every knob, which widens for as long as nothing responds."""
        problem, point = self.problem, self._best.point
        size = min(FIRST_STEP * 1.25 ** min(max(self._log.clock - OPENING, 0), 20), 0.5)
        signs = problem.rng.choice([-1.0, 1.0], (16, problem.knobs))
        if size > FIRST_STEP:
            signs *= problem.rng.random(signs.shape) ** 0.5
        if model.trials and model.trials.rows == 1 and model.wiring.any():
            readings = model.trials.values[0, :-1]
            moves = np.zeros((problem.knobs, len(readings)))
            moves[:, model.sensors] = model.wiring * 1e-4 * (np.abs(readings[model.sensors]) + 1e-3)
            downhill = np.sign(
                price(problem.cost, readings - moves, point) - price(problem.cost, readings + moves, point)
            )
            signs[0] = np.where(np.abs(downhill) == 1, downhill, signs[0])
        steps = signs * np.maximum(size, problem.region.grid.resolution)
        steps[(point + steps < 0) | (point + steps > 1)] *= -1
        points = problem.region.reachable(point + steps)
        return points[np.argmax(problem.region.allowed(points))]
