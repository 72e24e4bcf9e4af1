"""All that has been learned of the plant, and how new trials change it."""

import copy
from typing import Any

import numpy as np

from trimtab.controller.arrays import Array, Indices
from trimtab.controller.method import Problem
from trimtab.controller.methods.auto.groups import Fit, Fitter, Group
from trimtab.controller.methods.auto.prior import Prior
from trimtab.controller.methods.auto.sample import Sample
from trimtab.controller.methods.auto.screening import agree, jump_moment, wild_rows
from trimtab.controller.methods.auto.subject import price, sensors_to_model
from trimtab.controller.methods.auto.trials import COST, Trials, joined
from trimtab.controller.methods.auto.wires import Wiring
from trimtab.controller.state import Stateful

JUMP_ODDS = 8.0  # natural logarithm of the evidence that it takes to believe in a sudden change
MOST_JUMPS = 8
# Fitting is paid for by the trial, in evaluations on a small sample, so that its time is bounded.
EARLY_WAGE = 5.5
LATE_WAGE = 2.0
FIT_STEPS = 4
FIRST_CHALLENGE = 6  # trials
SPACING = 0.4  # between challenges, as a share of the trials so far
LOYALTY = 10.0  # the weight of habit, in priors, for each window of trials forgotten
HABIT = 300  # trials
RECENT = 0.6  # the share of the window that goes to the latest trials, from which drift is learned


class Model(Stateful):
    """Learning makes a new model, so that looking at an estimate leaves no trace."""

    STATE = ("trials", "suspects", "groups", "jumps", "_fooled", "_credit", "_challenge_at")

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.trials: Trials | None = None
        self.suspects: Trials | None = None  # the latest trials, while they are too surprising to believe
        self.groups: list[Group] = []  # the largest first
        self.jumps: Array = np.empty(0)  # the clock at each sudden change
        self.fits: list[Fit] = []  # empty until some reading has varied
        self._fooled = False  # whether a surprise has ever come to nothing
        self._credit = 0.0
        self._challenge_at = float(FIRST_CHALLENGE)

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.trials, self.suspects = (part and Trials(*part) for part in (self.trials, self.suspects))
        self.groups = [Group(*group) for group in self.groups]

    @property
    def columns(self) -> Indices:
        return np.concatenate([group.columns for group in self.groups])

    @property
    def lone(self) -> bool:
        """Whether the cost is modelled, and not the sensors."""
        return bool(self.groups[0].columns[0] == COST)

    def learned(self, fresh: Trials | None, now: float, repriced: bool) -> "Model":
        model = copy.copy(self)
        model.fits = []
        if fresh or self.trials:
            trials = joined(self.trials, fresh)
            if repriced or not self.groups:
                trials = model._choose_subject(trials)
            model.trials = trials
            if trials.rows > 1:
                model._learn(trials, min(fresh.rows if fresh else 0, trials.rows), now)
        return model

    def tells_apart(self, context: Array, other: Array) -> bool:
        """Whether two contexts differ by much, beside those seen."""
        if not (len(context) and self.trials):
            return False
        seen = self.trials.inputs[:, self.problem.knobs :]
        return (
            seen.shape[1] != len(other)
            or len(other) != len(context)
            or bool((abs(context - other) > seen.std(0) / 4).any())
        )

    def keep_latest(self, rows: int) -> None:
        self.trials = self.trials and self.trials.take(slice(-rows, None))

    def keep_best(self, rows: int, worth: Array) -> None:
        assert self.trials
        worth[-int(RECENT * rows) :] = np.inf
        self.trials = self.trials.take(np.sort(np.argsort(worth, kind="stable")[-rows:]))

    def _hinted(self, trials: Trials) -> Wiring:
        wiring = np.zeros((self.problem.knobs, trials.values.shape[1]), dtype=np.int8)
        for knob, sensor, sign in self.problem.hints if self.problem.cost else ():
            wiring[knob, sensor] = sign
        return wiring

    def _choose_subject(self, trials: Trials) -> Trials:
        cost, knobs, columns = self.problem.cost, self.problem.knobs, np.array([COST])
        self.suspects = None
        if cost is not None:
            costs = price(cost, trials.values[:, :COST], trials.inputs[:, :knobs])
            if (priced := np.isfinite(costs)).any():
                trials = trials._replace(
                    values=np.column_stack([trials.values[:, :COST], costs]), before=np.roll(costs, 1)
                ).take(priced)
            sensors = sensors_to_model(cost, trials.values[-1, :COST], trials.inputs[-1, :knobs])
            columns = sensors if len(sensors) else columns
        if not (self.groups and np.array_equal(columns, np.sort(self.columns))):
            alike = self.groups and self.lone == (columns[0] == COST)
            scores = self.groups[0].scores if alike else np.empty(0)
            self.groups = [Group.new(columns, scores, self._hinted(trials)[:, columns])]
        return trials

    def _learn(self, trials: Trials, fresh: int, now: float) -> None:
        knobs = self.problem.knobs
        prior = Prior(knobs, trials.inputs.shape[1] - knobs, self.lone, self.problem.budget is None)
        if missing := len(prior.mean) - len(self.groups[0].scores):  # at first, and when context begins
            self.groups = [group.restarted(np.pad(group.scores, (0, missing))) for group in self.groups]
        hinted, loyalty = self._hinted(trials), LOYALTY * np.clip(now / trials.rows - 1, 0, 3)

        def weigh(trials: Trials, jumps: Array, untested: int = 0) -> tuple[Fitter, list[Fit]]:
            fitter = Fitter(Sample(trials, knobs, jumps, now, untested), prior, hinted, loyalty)
            return fitter, [fitter.weigh(group) for group in self.groups]

        fitter, fits = weigh(trials, self.jumps)
        if (
            2 * fresh > trials.rows > FIRST_CHALLENGE
        ):  # past data cannot be screened by a model fitted to none
            fits = [fitter.improve(fit, 20) for fit in fits]
            self.groups = [fit.group for fit in fits]
        if fresh:
            # A wild cost would bend the warp to suit itself, so the warp is held to the range known before.
            costs = trials.values[:, COST]
            stretched = (
                self.lone and 2 * fresh < trials.rows and np.ptp(costs) > 1.2 * np.ptp(costs[:-fresh]) > 0
            )
            screened = self._screen(trials, weigh(trials, self.jumps, fresh)[1] if stretched else fits)
            if screened is not trials:
                self.trials = trials = screened
                fitter, fits = weigh(trials, self.jumps)
            moment = jump_moment(
                [fit.evidence for fit in fits], trials.clock, fresh, self.problem.budget is None
            )
            if moment is not None and moment not in self.jumps:
                jumps = np.union1d(self.jumps, [moment])[-MOST_JUMPS:]
                rival = weigh(trials, jumps)
                if sum(fit.loss for fit in rival[1]) < sum(fit.loss for fit in fits) - JUMP_ODDS:
                    self.jumps, (fitter, fits) = jumps, rival
        if any(fit.evidence.live.any() for fit in fits):
            self.fits = self._improve(fitter, [fitter.rewire(fit) for fit in fits], trials, fresh, now)
            share = min(fresh / min(HABIT, now / 3), 1)
            self.groups = [
                group._replace(habit=group.habit + share * (group.scores - group.habit))
                for group, *_ in self.fits
            ]

    def _screen(self, trials: Trials, fits: list[Fit]) -> Trials:
        """Drops wild trials. If the latest is wild it becomes a suspect, which repeats may bear out."""
        wild, last = sorted({row for fit in fits for row in wild_rows(fit.evidence)}), trials.rows - 1
        suspects, self.suspects = self.suspects, None
        self._fooled |= suspects is not None and last not in wild
        if not wild:
            return trials
        latest, trials = trials.take(slice(last, None)), trials.take(np.delete(np.arange(trials.rows), wild))
        if last in wild:
            alike = suspects and agree(suspects.values[-1], latest.values[0], trials.values)
            self.suspects = joined(suspects, latest) if alike else latest
            if self.suspects.rows >= 2 + self._fooled:
                trials, self.suspects = joined(trials, self.suspects), None
        return trials

    def _improve(self, fitter: Fitter, fits: list[Fit], trials: Trials, fresh: int, now: float) -> list[Fit]:
        knobs = self.problem.knobs
        fee = len(fits) ** 0.5 * (1 + (trials.rows / 110) ** 2 * (1 + (knobs + len(self.columns)) / 150))
        youth = 60 + 3 * knobs if self.problem.budget is None else 300
        self._credit += fresh * max(LATE_WAGE, EARLY_WAGE * min(youth / now, 1))
        steps = min(int(self._credit / fee), max(2 * fresh, FIT_STEPS + 2), 40)
        if steps >= FIT_STEPS:
            self._credit = 0.0
            fits = [fitter.improve(fit, steps) for fit in fits]
        # Only repeats can tell noise from fine detail, so one is an occasion for a challenge.
        latest = trials.inputs[-1]
        repeated = fresh and (trials.inputs[:-1] == latest).all(1).sum() == 1
        if now >= self._challenge_at or (
            repeated and self.problem.budget and not self.problem.region.grid.resolution.any()
        ):
            repeats = len(np.unique(trials.inputs, axis=0)) < trials.rows
            self._challenge_at = now + min(SPACING * now + fee, 60 * fee)
            fits = fitter.regroup([fitter.challenge(fit, repeats) for fit in fits])
        return fits
