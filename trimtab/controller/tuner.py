"""Ask and tell, in the user's units, for every method."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trimtab.controller import methods
from trimtab.controller.arrays import Array, OfReadings
from trimtab.controller.grid import legalise
from trimtab.controller.method import Estimate, Hint, Method, Observation, Problem
from trimtab.controller.region import Region
from trimtab.controller.space import Space, numbers
from trimtab.controller.state import Stateful

STATE_VERSION = 1


class Tuner(Stateful):
    STATE = ("trials", "_rng", "_region", "_method", "_last_ask", "_target", "_pending", "_arrived", "_context")

    def __init__(
        self,
        bounds: ArrayLike,
        start: ArrayLike | None = None,
        method: str | Callable[..., Method] = "auto",
        seed: int | None = 0,
        budget: int | None = None,
        *,
        max_step: ArrayLike | None = None,
        resolution: ArrayLike | None = None,
        cost: OfReadings | None = None,
        hints: Sequence[tuple[int, int, int]] = (),
        agents: Sequence[Sequence[int]] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._space = space = Space(bounds, max_step, resolution)
        middle = (space.grid.low + space.grid.high) / 2
        self._last_ask = space.grid.snap(middle if start is None else space.setting("start", start))
        self._cost = cost
        self._rng = np.random.default_rng(seed)
        self._region = Region(space.cube, space.to_cube(self._last_ask))
        axis = {int(knob): place for place, knob in enumerate(space.free)}
        problem = Problem(
            start=self._region.anchor.copy(),
            budget=budget,
            rng=self._rng,
            region=self._region,
            cost=self._cost_in_cube if cost else None,
            hints=tuple(Hint(axis[knob], sensor, sign) for knob, sensor, sign in hints if knob in axis),
            blocks=agents and tuple(np.array([axis[k] for k in block if k in axis]) for block in agents),
        )
        build = methods.find(method) if isinstance(method, str) else method
        self._method = build(problem, **(options or {}))
        self.trials = 0
        self._target: Array | None = None  # where the method wants to go
        self._pending = self._arrived = False
        self._context: Array | None = None

    def ask(self, context: ArrayLike | None = None) -> Array:
        if context is not None:
            self._context = np.atleast_1d(numbers("context", context))
        if not self._pending:
            if self._target is None:
                self._target = self._space.to_user(self._method.ask(self._context))
            setting = self._target.copy()
            self._arrived = not legalise(self._space.grid.table, self._last_ask, setting)
            self._last_ask, self._pending = setting, True
            self._region.anchor = self._space.to_cube(setting)
        return self._last_ask.copy()

    def tell(self, x: ArrayLike, result: ArrayLike | None) -> None:
        setting = self._space.setting("x", x)
        readings, cost = None, math.nan
        if result is not None:
            if self._cost:
                readings = np.atleast_1d(numbers("result", result))
                cost = float(self._cost(readings, setting)) if np.isfinite(readings).all() else math.nan
            else:
                cost = float(numbers("result", result))
        if not math.isfinite(cost):
            readings, cost = None, math.nan
        asked = self._pending and self._arrived
        self._method.tell(Observation(self._space.to_cube(setting), cost, readings, self._context, asked))
        self.trials += 1
        self._pending = False
        if asked:
            self._target = None

    @property
    def estimate(self) -> Estimate:
        point, cost, uncertainty = self._method.estimate()
        return Estimate(self._space.grid.snap(self._space.to_user(point)), cost, uncertainty)

    @property
    def best(self) -> Array:
        return self.estimate.point

    def freeze(self, knob: int, value: float | None) -> None:
        """Holds one knob at `value` while the others are tuned around it. None releases it."""
        self._space.grid.pinned[knob] = math.nan if value is None else value
        self._space.cube.pinned[:] = self._space.to_cube(self._space.grid.pinned)

    def goal_changed(self) -> None:
        """Call this when `cost` has begun to price the same readings differently."""
        self._method.goal_changed()

    def state(self) -> dict[str, Any]:
        return {"version": STATE_VERSION, **super().state()}

    def _cost_in_cube(self, readings: Array, points: Array) -> Array:
        assert self._cost is not None
        return self._cost(readings, self._space.to_user(points))
