"""A few steps of L-BFGS a trial, which carry on from where the last trial's left off."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.methods.auto.evidence import Evidence
from trimtab.controller.methods.auto.hyper import Hyper

MEMORY = 12
LONGEST_STEP = 1.0  # in standard deviations of the prior


def refit(evidence: Evidence, scores: Array, memory: Array, steps: int) -> tuple[Array, Array, Evidence]:
    sample, prior = evidence.sample, evidence.hyper.prior
    misfit, gradient = evidence.misfit + scores @ scores / 2, evidence.gradient() + scores
    shrink = 1.0
    for _ in range(steps):
        move = -shrink * _newton(gradient, memory)
        move *= min(1, shrink * LONGEST_STEP / (np.abs(move).max() + 1e-300))
        if -move @ gradient < 1e-3:
            break
        tried = scores + move
        try:
            rival = Evidence(sample, Hyper(prior, tried))
        except np.linalg.LinAlgError:
            shrink /= 4
            continue
        rival_misfit, rival_gradient = rival.misfit + tried @ tried / 2, rival.gradient() + tried
        change = rival_gradient - gradient
        if move @ change > 1e-10:
            memory = np.concatenate([memory[1 - MEMORY :], [[move, change]]])
        if rival_misfit < misfit:
            scores, evidence, misfit, gradient = tried, rival, rival_misfit, rival_gradient
            shrink = 1.0
        else:
            shrink /= 2
    return scores, memory, evidence


def _newton(gradient: Array, memory: Array) -> Array:
    if not len(memory):
        return gradient / max(1.0, np.linalg.norm(gradient))
    direction, shares = gradient.copy(), []
    curvatures = (memory[:, 0] * memory[:, 1]).sum(1)
    for (move, change), curvature in zip(memory[::-1], curvatures[::-1], strict=True):
        shares.append(move @ direction / curvature)
        direction -= shares[-1] * change
    direction *= min(1.0, curvatures[-1] / (memory[-1, 1] @ memory[-1, 1]))
    for (move, change), curvature, share in zip(memory, curvatures, shares[::-1], strict=True):
        direction += (share - change @ direction / curvature) * move
    return direction
