"""Trials as the model sees them, with all that no hyperparameter changes."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.methods.auto.trials import COST, Trials


class Sample:
    """`jumps` and `now` are on the trials' clock. The last `untested` costs have no say in the warp's range."""

    def __init__(self, trials: Trials, knobs: int, jumps: Array, now: float, untested: int = 0) -> None:
        self.values, self.repeats = trials.values, trials.repeats
        self.centre, self.unit = trials.inputs.mean(0), np.ones(trials.inputs.shape[1])
        context = trials.inputs[:, knobs:]
        self.unit[knobs:] = context.std(0) + 1e-3 * np.abs(context).max(0) + 1e-100
        self.inputs, self.echoes = (trials.inputs - self.centre) / self.unit, trials.echoes / self.unit

        self.costs = self.values[:, COST]
        self.tested = self.costs[: trials.rows - untested]
        # The warp's slope counts only between the extremes, which could otherwise earn it any likelihood.
        self.inside = np.ones(trials.rows)
        if trials.rows > 2:
            self.inside[[self.costs.argmin(), self.costs.argmax()]] = 0
        self.inside *= (trials.rows - 1) / self.inside.sum()

        self.age = now - trials.clock
        self.apart = np.abs(self.age[:, None] - self.age)
        self.both_aged = np.minimum(self.age[:, None], self.age)
        since = (len(jumps) - np.searchsorted(jumps, trials.clock, side="right")).astype(float)
        # For each pair of trials, the sudden changes that have come since both.
        self.both_before = np.minimum(since[:, None], since) if since.any() else None
