"""L-BFGS on slopes estimated from probes."""

from typing import Any

from trimtab.controller.gradient.orienters import Lbfgs
from trimtab.controller.gradient.probing import Probing
from trimtab.controller.gradient.steppers import PROBED_SLACK, choose_stepper
from trimtab.controller.method import Problem


def build(
    problem: Problem, memory: int = 30, stepper: Any = None, rate: float | None = None, decay: float = 0.0
) -> Probing:
    return Probing(problem, Lbfgs(memory), choose_stepper(PROBED_SLACK, stepper, rate, decay))


METHOD = build
