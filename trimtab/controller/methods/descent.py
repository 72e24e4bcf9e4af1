"""Steepest descent on slopes estimated from probes. With a `rate`, it is stochastic gradient descent."""

from typing import Any

from trimtab.controller.gradient.orienters import Descent
from trimtab.controller.gradient.probing import Probing
from trimtab.controller.gradient.steppers import choose_stepper
from trimtab.controller.method import Problem


def build(problem: Problem, stepper: Any = None, rate: float | None = None, decay: float = 0.0) -> Probing:
    return Probing(problem, Descent(), choose_stepper(3.0, stepper, rate, decay))


METHOD = build
