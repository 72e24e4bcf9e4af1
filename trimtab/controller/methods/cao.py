"""CAO: the one-agent case of NDCAO."""

from dataclasses import replace

import numpy as np

from trimtab.controller.method import Problem
from trimtab.controller.methods.ndcao import Ndcao


class Cao(Ndcao):
    def __init__(self, problem: Problem, radius: float | None = None) -> None:
        super().__init__(replace(problem, blocks=(np.arange(problem.knobs),)), radius=radius)


METHOD = Cao
