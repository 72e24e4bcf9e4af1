"""Finds the best setting on the model."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.method import Estimate
from trimtab.controller.methods.auto.expansion import Expansion
from trimtab.controller.methods.auto.landscape import Landscape

STRIDES = np.array([0, 0.03, 0.1, 0.25, 0.5, 0.75, 1, 1.4, 2, 4])[:, None]
TRUST = 0.35  # the longest stride, in the model's metric
ROUNDS = 2
CAUTION = 0.15  # in standard errors: leans toward what is known
ROUNDINGS = 32  # legal settings compared, when knobs have a resolution
DONE = 0.02  # a gain below this share of the regret ends the search


def descend(landscape: Landscape, point: Array, rivals: Array, reach: float) -> Expansion:
    """Damped Newton steps from `point`, or from a rival setting that the model now prefers."""
    local = Expansion(landscape, point, reach)
    for _ in range(ROUNDS):
        directions = [local.newton()]
        if landscape.region.restricted:  # only steepest descent is sure to slide downhill along a limit
            slope = local.gradient / (np.linalg.norm(local.gradient) + 1e-300)
            directions += [-slope * size for size in (0.01, 0.1)]
        steps = [
            np.minimum(STRIDES, TRUST / (np.sqrt(way @ landscape.metric @ way) + 1e-300)) * way
            for way in directions
        ]
        points = np.clip(landscape.moved(local.point, np.vstack(steps)), 0, 1)
        points = np.vstack(
            [
                landscape.region.project(points, lasting=True),
                rivals[landscape.region.allowed(rivals, lasting=True)],
            ]
        )
        costs, outlook = landscape.expected(points, local.risks)
        costs = costs + CAUTION * np.sqrt(local.slope_weights @ outlook.variance)
        winner, rivals = np.argmin(costs), rivals[:0]
        if not np.isfinite(costs[winner]) or costs[0] - costs[winner] <= DONE * local.regret:
            local.point = points[winner]  # too close to need an expansion of its own
            break
        local = Expansion(landscape, points[winner], reach)
    return local


def settle(local: Expansion) -> Estimate:
    """The legal setting to use, with its cost and that cost's standard error in the user's units."""
    landscape, grid = local.landscape, local.landscape.region.grid
    points = local.point[None]
    if grid.resolution.any():  # in a narrow valley the nearest legal setting is not the best one
        dither = np.random.default_rng(0).uniform(-1, 1, (ROUNDINGS, len(grid.resolution)))
        points = grid.snap(local.point + dither * np.linspace(0, 1, ROUNDINGS)[:, None] * grid.resolution)
        points = points[landscape.region.allowed(points, lasting=True) | (np.arange(ROUNDINGS) == 0)]
    costs, outlook = landscape.expected(points, local.risks)
    best = np.argmin(costs)
    cost, variance = costs[best], outlook.variance[:, best]
    error = np.sqrt(local.slope_weights @ variance + 2 * (local.risks @ variance) ** 2)
    if warp := landscape.warp:
        low, cost, high = warp.backward(cost + error * np.array([-1, 0, 1]))
        error = (high - low) / 2
    return Estimate(points[best], float(cost), float(error))
