"""All that has been learned of the plant, and how new trials change it."""

import copy
from typing import Any

import numpy as np

from trimtab.controller.arrays import Array, Indices
from trimtab.controller.method import Problem
from trimtab.controller.methods.auto.evidence import Evidence, Sample
from trimtab.controller.methods.auto.fitting import refit
from trimtab.controller.methods.auto.hyper import Hyper, Prior, prior_for
from trimtab.controller.methods.auto.screening import wild_rows
from trimtab.controller.methods.auto.subject import price, sensors_to_model
from trimtab.controller.methods.auto.trials import Trials, joined
from trimtab.controller.methods.auto.wiring import rewire
from trimtab.controller.state import Stateful

JUMP_SURPRISE = 3.5  # in standard deviations: a trial so far from its forecast may follow a sudden change
JUMP_ODDS = 8.0  # natural logarithm of the evidence that it takes to believe in one
MOST_JUMPS = 8
# Fitting is paid for in units of one evaluation on a handful of trials, so that its time is bounded.
EARLY_WAGE = 8.0
LATE_WAGE = 2.5
FIT_STEPS = 4
CENTRE = 1


class Model(Stateful):
    """Never changed in place by learning, so that looking at an estimate leaves no trace."""

    STATE = ("trials", "suspects", "sensors", "scores", "curvature", "wiring", "jumps", "credit", "fooled")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.trials: Trials | None = None
        self.suspects: Trials | None = None  # the latest trials, while they are too surprising to believe
        self.sensors: Indices | None = None  # the readings modelled; if there are none, the cost is
        self.scores: Array = np.empty(0)
        self.curvature: Array = np.empty((0, 2, 0))
        self.wiring: Array = np.empty((problem.knobs, 0))
        self.jumps: Array = np.empty(0)  # the clock at each sudden change
        self.credit = 0.0
        self.fooled = False  # whether a surprise has ever come to nothing
        self.evidence: Evidence | None = None

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.trials, self.suspects = (part and Trials(*part) for part in (self.trials, self.suspects))

    @property
    def lone(self) -> bool:
        return self.sensors is None or not len(self.sensors)

    def hinted(self) -> Array:
        assert self.trials and self.sensors is not None
        wiring = np.zeros((self.problem.knobs, self.trials.values.shape[1]), dtype=np.int8)
        for knob, sensor, sign in self.problem.hints:
            wiring[knob, sensor] = sign
        return wiring[:, self.sensors]

    def learned(self, fresh: Trials | None, now: float, repriced: bool) -> "Model":
        model = copy.copy(self)
        model.evidence = None
        if fresh or self.trials:
            model.trials = joined(self.trials, fresh)
            if repriced or self.sensors is None:
                model._choose_subject()
            model._learn(fresh.rows if fresh else 0, now)
        return model

    def _choose_subject(self) -> None:
        assert self.trials
        cost, knobs = self.problem.cost, self.problem.knobs
        sensors = np.empty(0, dtype=np.intp)
        if cost is not None:
            readings, points = self.trials.values[:, :-1], self.trials.inputs[:, :knobs]
            costs = price(cost, readings, points)
            self.trials = self.trials._replace(values=np.column_stack([readings, costs]))
            if np.isfinite(costs).any():
                self.trials = self.trials.take(np.isfinite(costs))
            sensors = sensors_to_model(cost, self.trials.values[-1, :-1], self.trials.inputs[-1, :knobs])
        if self.sensors is None or not np.array_equal(sensors, self.sensors):
            if self.lone != (not len(sensors)):
                self.scores = np.empty(0)
            self.sensors = sensors
            self.wiring = self.hinted()

    def _learn(self, fresh: int, now: float) -> None:
        assert self.trials
        knobs = self.problem.knobs
        prior = prior_for(knobs, self.trials.inputs.shape[1] - knobs, self.lone, self.problem.budget is None)
        if len(self.scores) != len(prior.mean):
            self.scores = np.pad(self.scores, (0, len(prior.mean) - len(self.scores)))
            self.curvature = np.empty((0, 2, len(prior.mean)))
        if self.trials.rows < 2 or not np.isfinite(self.trials.values).all():
            return
        self._now, self._hyper = now, Hyper(prior, self.scores)
        evidence = self._weigh()
        if fresh:
            evidence = self._notice_jump(self._screen(evidence), fresh)
        if not self.lone:
            wiring = rewire(evidence, self.hinted())
            if not np.array_equal(wiring, self.wiring):
                self.wiring = wiring
                evidence = self._weigh()
        if evidence.live.any():
            self.evidence = self._fit(evidence, prior, fresh)

    def _weigh(self, jumps: Array | None = None) -> Evidence:
        assert self.trials and self.sensors is not None
        columns = np.array([-1]) if self.lone else self.sensors
        jumps = self.jumps if jumps is None else jumps
        return Evidence(Sample(self.trials, columns, self.wiring, jumps, self._now), self._hyper)

    def _screen(self, evidence: Evidence) -> Evidence:
        """Drops wild trials. If the latest is wild it becomes a suspect, which repeats may bear out."""
        assert self.trials
        wild, last = wild_rows(evidence), self.trials.rows - 1
        suspects, self.suspects = self.suspects, None
        self.fooled |= suspects is not None and last not in wild
        if not wild:
            return evidence
        latest = self.trials.take(slice(last, None))
        self.trials = self.trials.take(np.delete(np.arange(last + 1), list(wild)))
        if last in wild:
            self.suspects = joined(suspects, latest) if suspects and self._agree(suspects, latest) else latest
            if self.suspects.rows >= 2 + self.fooled:
                self.trials, self.suspects = joined(self.trials, self.suspects), None
        return self._weigh()

    def _agree(self, earlier: Trials, later: Trials) -> bool:
        """Whether two surprises lie the same way from the usual readings."""
        assert self.trials
        usual = self.trials.values[-10:]
        spread = usual.std(0) + 1e-9 * np.abs(usual).max(0) + 1e-100
        a, b = ((part.values[-1] - usual.mean(0)) / spread for part in (earlier, later))
        return bool(np.linalg.norm(a - b) < max(np.linalg.norm(a), np.linalg.norm(b)) * 0.7)

    def _notice_jump(self, evidence: Evidence, fresh: int) -> Evidence:
        assert self.trials
        rows, witnesses = self.trials.rows, 2 if self.problem.budget is None else 3
        first = max(rows - fresh - 3, 10)
        surprise = np.abs(evidence.white_errors[first : max(rows - witnesses + 1, 0)]).max(1, initial=0)
        if surprise.max(initial=0) < JUMP_SURPRISE:
            return evidence
        moment = self.trials.clock[first + np.argmax(surprise >= max(JUMP_SURPRISE, surprise.max() / 2))]
        jumps = np.union1d(self.jumps, [moment])[-MOST_JUMPS:]
        if moment in self.jumps or (rival := self._weigh(jumps)).misfit > evidence.misfit - JUMP_ODDS:
            return evidence
        self.jumps = jumps
        return rival

    def _fit(self, evidence: Evidence, prior: Prior, fresh: int) -> Evidence:
        rows, width = len(evidence.noise), prior.knobs + len(evidence.live)
        fee = 1 + (rows / 110) ** 2 * (1 + width / 150)
        settled = self._now / (60 + 3 * prior.knobs) if self.problem.budget is None else self._now / 300
        self.credit += fresh * max(LATE_WAGE, EARLY_WAGE / max(settled, 1))
        steps = min(int(self.credit / fee), max(2 * fresh, FIT_STEPS + 2), 40)
        if steps < FIT_STEPS:
            return evidence
        self.credit = 0.0
        self.scores, self.curvature, evidence = refit(evidence, self.scores, self.curvature, steps)
        return evidence
