"""Measures the start and the best setting back to back now and then, to prove the gain or to fall back."""

import math
from statistics import fmean, stdev

from trimtab.controller.events import Trial, TrialKind
from trimtab.controller.plan import Plan
from trimtab.controller.records import Memo

LEAST_BUDGET = 40  # below this, pairs would take too large a share
PAIRS = (3, 10)  # in a budget: one for each LEAST_BUDGET trials, held to this span
INTERVAL = (50, 1000)  # while tracking: doubles as long as the best wins, held to this span
DOUBTFUL_INTERVAL = 10
REMEMBERED = 4
CLEARLY = 3.0  # standard errors
REST = 200  # a tracking run that has fallen back tries again after the time of this many trials


class Recheck:
    def __init__(self, plan: Plan, memo: Memo) -> None:
        self._plan, self._memo = plan, memo
        self._skipped_at: int | None = None

    def due(self, trials: int) -> TrialKind | None:
        """What the next trial should re-measure. The order alternates, so that a trend cancels."""
        if self._memo.half_pair:
            return "best" if self._memo.half_pair[0] == "start" else "start"
        budget = self._plan.trials
        if not self._plan.recheck or self._plan.shadow or trials == self._skipped_at:
            return None
        if budget is None:
            order, is_due = self._memo.pairs, trials >= max(self._memo.next_pair, INTERVAL[0])
        else:
            # Spread over the second half, with the last pair closing the run.
            pairs = min(max(budget // LEAST_BUDGET, PAIRS[0]), PAIRS[1])
            order, offset = divmod(budget - 2 - trials, max(budget // (2 * pairs), 1))
            is_due = budget >= LEAST_BUDGET and 0 <= order < pairs and offset == 0
        return ("start", "best")[order % 2] if is_due else None

    def skip(self, trials: int) -> None:
        self._memo.half_pair, self._memo.next_pair, self._skipped_at = None, trials + INTERVAL[0], trials

    def measured(self, trial: Trial, trials: int) -> None:
        memo = self._memo
        if math.isnan(trial.cost):
            self.skip(trials)
            return
        if trial.kind == "probe":
            return
        if not memo.half_pair:
            memo.half_pair = trial.kind, trial.cost
            return
        costs = dict([memo.half_pair, (trial.kind, trial.cost)])
        gain = costs["start"] - costs["best"]
        memo.gains, memo.half_pair, memo.pairs = [*memo.gains, gain][-REMEMBERED:], None, memo.pairs + 1
        memo.next_pair = trials + (
            min(max(trials, INTERVAL[0]), INTERVAL[1]) if gain >= 0 else DOUBTFUL_INTERVAL
        )

    def start_is_better(self) -> bool:
        gains = self._memo.gains
        if len(gains) < (PAIRS[0] if self._plan.trials else REMEMBERED) or max(gains) >= 0:
            return False
        return -fmean(gains) > CLEARLY * stdev(gains) / math.sqrt(len(gains))
