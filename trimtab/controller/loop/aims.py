"""The settings that the loop can be told to hold."""

from collections.abc import Mapping

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.loop.counsel import Counsel
from trimtab.controller.loop.equipment import Equipment
from trimtab.controller.records import Memo


class Aims:
    def __init__(self, equipment: Equipment, counsel: Counsel, memo: Memo) -> None:
        self._guard, self._index = equipment.guard, equipment.actuators.index
        self._counsel, self._memo = counsel, memo

    @property
    def fell_back(self) -> bool:
        return self._memo.fallback_until is not None

    @property
    def best(self) -> Array:
        return self._guard.start if self.fell_back else self._counsel.advice.best

    def resolve(self, name: str) -> str:
        """`best` becomes `start` after a fallback, and `safe` if nothing has kept the limits."""
        if name != "best":
            return name
        return "start" if self.fell_back else "best" if self._counsel.advice.best_is_safe else "safe"

    def setting(self, name: str) -> Array:
        """`safe`, `start`, `best` or `chosen`. Frozen knobs stay frozen in all but the first."""
        name = self.resolve(name)
        if name == "safe":
            return self._guard.safe
        if name == "chosen":
            return self.with_values(self._guard.applied, self._memo.chosen | self._memo.frozen)
        return self.with_values(self._guard.start if name == "start" else self.best, self._memo.frozen)

    def with_values(self, setting: Array, values: Mapping[str, float]) -> Array:
        if values:
            setting = np.array(setting)
            setting[[self._index[name] for name in values]] = list(values.values())
        return setting
