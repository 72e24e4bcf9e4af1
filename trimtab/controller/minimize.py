"""`minimize`: a whole run of the tuner on a Python function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from trimtab.controller.arrays import Array
from trimtab.controller.tuner import Tuner


@dataclass(frozen=True)
class Result:
    x: Array
    fun: float  # the cost expected at `x`
    evaluations: int


def minimize(
    fn: Callable[[Array], ArrayLike | None], bounds: ArrayLike, *, budget: int = 100, **tuner_arguments: Any
) -> Result:
    """Calls `fn` `budget` times. With `cost=` among the tuner's arguments, `fn` returns the readings."""
    tuner = Tuner(bounds, budget=budget, **tuner_arguments)
    for _ in range(budget):
        x = tuner.ask()
        tuner.tell(x, fn(x.copy()))
    return Result(tuner.best, tuner.estimate.cost, budget)
