"""Conjugate gradients on slopes estimated from probes."""

from typing import Any

from trimtab.controller.gradient.orienters import ConjugateGradient
from trimtab.controller.gradient.probing import Probing
from trimtab.controller.gradient.steppers import EXACT_SLACK, choose_stepper
from trimtab.controller.method import Problem


def build(problem: Problem, stepper: Any = None, rate: float | None = None, decay: float = 0.0) -> Probing:
    return Probing(problem, ConjugateGradient(), choose_stepper(EXACT_SLACK, stepper, rate, decay))


METHOD = build
