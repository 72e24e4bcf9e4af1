"""Chooses the trials to make."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.methods.auto.expansion import Expansion

CANDIDATES = 48  # each is tried both ways
WIDE_BETA = 2.0
NOISY = 0.5


def plan_probes(
    local: Expansion, rng: np.random.Generator, count: int, boldness: float, widest: float
) -> tuple[Array, float]:
    """Information-directed sampling: the least (boldness × regret + extra cost)² per regret removed.

    It spends on a probe about `boldness` times what ignorance costs, so probes shrink as the plant calms.
    Also returns how many repeats of such a probe would each still teach much.
    """
    landscape = local.landscape
    region, posterior = landscape.region, landscape.posterior
    points = landscape.moved(local.point, _steps(local, rng, CANDIDATES + 2 * count, boldness, widest))
    if region.grid.resolution.any():
        points[1:] += rng.uniform(-0.5, 0.5, points[1:].shape) * region.grid.resolution
    points = region.project(region.reachable(points), origin=region.anchor)
    costs, forecast = landscape.expected(np.vstack([local.point, points]), local.risk)
    if warp := posterior.evidence.warp:
        real = warp.backward(costs)
        costs = real / warp.span * warp.forward(real[:1])[1]
    with np.errstate(invalid="ignore"):
        price = np.nan_to_num(costs - costs.min(), nan=0.0, posinf=np.inf) + boldness * local.regret
    price[0] = np.inf
    bearing, noise = local.bearing(local.stencil.covariance(forecast)), forecast.noise
    shared = forecast.covariance(forecast) if count > 1 else np.diag(forecast.variance)
    chosen = []
    for _ in range(count):
        spread = np.maximum(shared.diagonal(), 0) + noise
        lesson = np.sqrt((bearing**2).sum(0) / spread) + 1e-9 * np.sqrt(local.regret)
        chosen.append(pick := 1 + np.argmin((price / lesson)[1:]))
        share = shared[pick] / spread[pick]
        bearing, shared = bearing - np.outer(bearing[:, pick], share), shared - np.outer(shared[pick], share)
    return points[np.array(chosen) - 1], float(NOISY * np.median((noise / forecast.variance)[chosen]))


def _steps(local: Expansion, rng: np.random.Generator, count: int, boldness: float, widest: float) -> Array:
    """Random steps of all sizes, which lean to the directions in which the slope is least known."""
    lean = local.unknown / (np.abs(local.unknown).max() + 1e-300)
    draws = rng.standard_normal((count, len(lean))) @ lean
    draws[::2] = draws[::2] @ lean
    draws[::4] = draws[::4] @ lean @ lean
    draws /= np.linalg.norm(draws, axis=1)[:, None] + 1e-300
    sizes = np.sqrt(2 * boldness * local.regret) * np.exp(rng.uniform(-2.5, 0.7, count))
    steps = (draws * sizes[:, None]) @ local.frame.T
    lengths = np.sqrt((steps**2).mean(1)) + 1e-300
    steps *= np.minimum(1, widest * rng.uniform(0.5, 1, count) / lengths)[:, None]
    return np.vstack([0 * steps[0], steps, -steps])


def roam(local: Expansion, rng: np.random.Generator) -> Array:
    """The setting anywhere in the box whose cost may be lowest."""
    landscape = local.landscape
    region, scales, knobs = landscape.region, landscape.posterior.scales, len(landscape.free)
    points = landscape.moved(
        local.point, rng.standard_normal((300, knobs)) * np.geomspace(0.02, 0.4, 300)[:, None]
    )
    points[:100, landscape.free] = rng.random((100, knobs))
    for spread in (0.1, 0.04, 0):
        points = region.reachable(points)
        forecast = landscape.forecast(points)
        error = np.sqrt(forecast.variance)[:, None] * scales
        if landscape.model.lone:
            doubt = error[:, 0]
        else:
            draws = rng.standard_normal((8, len(scales)))
            with np.errstate(invalid="ignore"):
                doubt = np.std(
                    [landscape.price(forecast.mean + error * draw, points) for draw in draws], axis=0
                )
        bound = landscape.price(forecast.mean, points) - WIDE_BETA * doubt
        top = points[np.argsort(np.where(region.allowed(points) & np.isfinite(bound), bound, np.inf))[:5]]
        points = np.vstack([top, np.repeat(top, 16, 0)])
        points[5:, landscape.free] += spread * rng.standard_normal((80, knobs))
    return top[0]
