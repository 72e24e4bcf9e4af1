"""Gradient methods as four small parts: an Iterator calls an Orienter and a Stepper, and tells a Monitor."""

from trimtab.controller.gradient.iterator import Iterator
from trimtab.controller.gradient.orienters import ConjugateGradient, Descent, Lbfgs, OwlQn
from trimtab.controller.gradient.protocols import Line, Monitor, Orienter, Progress, Stepper
from trimtab.controller.gradient.steppers import ArmijoWolfe, Parabolic, Schedule

__all__ = [
    "ArmijoWolfe",
    "ConjugateGradient",
    "Descent",
    "Iterator",
    "Lbfgs",
    "Line",
    "Monitor",
    "Orienter",
    "OwlQn",
    "Parabolic",
    "Progress",
    "Schedule",
    "Stepper",
]
