"""From the estimator to the next trial: move the centre downhill, then score random perturbations of it."""

import numpy as np

from trimtab.controller.arrays import Array, Indices
from trimtab.controller.compiled import kernel
from trimtab.controller.methods.ndcao.estimator import BOWL, LEVEL, NOISE, SLOPES

# Rows of the table of prices. Its columns are the signals, then the knobs.
AT, PRICE, BEND = range(3)
# Rows of an agent's table of knobs.
CENTRE, PROBE, RESOLUTION, STRIDE, PUSH = range(5)

REACH = 0.7  # the centre's longest step, as a share of a probe's length
NARROWEST = 1e-7
CURIOSITY = 3.0  # standard errors of credit for a perturbation whose effect is unknown


@kernel
def cost_model(
    weights: Array,
    products: Indices,
    signals: Array,
    prices: Array,
    knobs: Array,
    slope: Array,
    hessian: Array,
) -> float:
    """Fills in the cost's slope and Hessian at the centre, by the chain rule. Returns the cost's noise."""
    count, size = len(weights), len(slope)
    for i in range(size):
        at, price, bend = prices[AT, count + i], prices[PRICE, count + i], prices[BEND, count + i]
        slope[i] = price + bend * (knobs[CENTRE, i] - at) + knobs[PUSH, i]
        for j in range(size):
            hessian[i, j] = 0
        hessian[i, i] = bend
    variance = 0.0
    for s in range(count):
        bend, noise = prices[BEND, s], signals[NOISE, s]
        price = prices[PRICE, s] + bend * (weights[s, LEVEL] - prices[AT, s])
        variance += (price**2 + bend**2 * noise) * noise
        for i in range(size):
            slope[i] += price * weights[s, SLOPES + i]
            hessian[i, i] += 2 * price * weights[s, BOWL]
            if bend > 0:
                pull = bend * weights[s, SLOPES + i]
                for j in range(size):
                    hessian[i, j] += pull * weights[s, SLOPES + j]
        for k in range(len(products)):
            hessian[products[k, 0], products[k, 1]] += price * weights[s, SLOPES + size + k]
            hessian[products[k, 1], products[k, 0]] += price * weights[s, SLOPES + size + k]
    return np.sqrt(variance)


@kernel
def _factorise(hessian: Array, damping: float, held: Array, factor: Array) -> bool:
    """Cholesky, upper, of the damped Hessian with the held knobs cut loose. False if it is not convex."""
    size = len(hessian)
    for i in range(size):
        for j in range(i, size):
            factor[i, j] = hessian[i, j] * (1 - held[i]) * (1 - held[j])
        factor[i, i] = (abs(hessian[i, i]) if held[i] else hessian[i, i]) + damping
    for i in range(size):
        if not factor[i, i] > 0.3 * damping:
            return False
        factor[i, i] = np.sqrt(factor[i, i])
        for j in range(i + 1, size):
            if factor[i, j] != 0:
                factor[i, j] /= factor[i, i]
        for j in range(i + 1, size):
            if factor[i, j] != 0:
                for k in range(j, size):
                    factor[j, k] -= factor[i, j] * factor[i, k]
    return True


@kernel
def _back_substitute(factor: Array, vector: Array) -> float:
    """Solves in place, and returns the solution's length."""
    length = 0.0
    for i in range(len(vector) - 1, -1, -1):
        value = vector[i]
        for j in range(i + 1, len(vector)):
            value -= factor[i, j] * vector[j]
        vector[i] = value / factor[i, i]
        length += vector[i] ** 2
    return np.sqrt(length)


@kernel
def _descend(
    slope: Array, hessian: Array, knobs: Array, factor: Array, doubt: float, reach: float
) -> float:  # fmt: skip
    """Moves the centre by a damped Newton step. Returns twice the fall that the whole step promises."""
    size = len(slope)
    held, step = np.zeros(size), np.zeros(size)
    steepness = 0.0
    for i in range(size):
        at_bound = knobs[CENTRE, i] <= 0 if slope[i] > 0 else knobs[CENTRE, i] >= 1
        held[i] = at_bound or knobs[STRIDE, i] == 0
        step[i] = 0 if held[i] else -slope[i]
        steepness += step[i] ** 2
    damping = doubt + 0.5 * np.sqrt(steepness) / reach + 1e-100
    while not _factorise(hessian, damping, held, factor):
        damping *= 3
        if not np.isfinite(damping):
            return np.nan
    descent = 0.0
    for i in range(size):
        step[i] /= factor[i, i]
        descent += step[i] ** 2
        for j in range(i + 1, size):
            step[j] -= factor[i, j] * step[i]
    share = reach / max(_back_substitute(factor, step), reach)
    for i in range(size):
        move = min(max(share * step[i], -knobs[STRIDE, i]), knobs[STRIDE, i])
        centre = min(max(knobs[CENTRE, i] + move, 0), 1)
        move, knobs[CENTRE, i] = centre - knobs[CENTRE, i], centre
        for j in range(size):
            slope[j] += hessian[i, j] * move
    return descent


@kernel
def _perturb(knobs: Array, factor: Array, draw: Array, scale: float, offset: Array) -> None:
    """A legal random offset from the centre, longest where the cost is flattest."""
    size = len(offset)
    for i in range(size):
        offset[i] = 1 if draw[i] < 0.5 else -1
        if size < 4:  # so few corners could not tell the curvatures apart
            offset[i] *= 0.5 + (2 * draw[i]) % 1
    _back_substitute(factor, offset)
    for i in range(size):
        centre, grain, stride = knobs[CENTRE, i], knobs[RESOLUTION, i], knobs[STRIDE, i]
        value = centre + min(max(scale * offset[i], -stride), stride)
        if grain > 0 and stride > 0:  # dithered, or a small radius would never reach the next legal value
            value = grain * np.rint(value / grain + 1.3 * ((64 * draw[i]) % 1 - 0.5))
        offset[i] = min(max(value, 0), 1) - centre


@kernel
def _quadratic_form(matrix: Array, first: int, vector: Array, work: Array) -> float:
    size = len(vector)
    for j in range(size):
        work[j] = 0
    for i in range(size):
        row, weight = matrix[first + i, first:], vector[i]
        for j in range(size):
            work[j] += weight * row[j]
    total = 0.0
    for j in range(size):
        total += work[j] * vector[j]
    return total


@kernel
def plan(
    slope: Array, hessian: Array, covariance: Array, knobs: Array, draws: Array,
    noise: float, memory: float, radius: float, boldness: float, widest: float,
) -> tuple[float, float, float]:  # fmt: skip
    """Moves the centre and picks the probe. Returns the radius, the probe's extra cost and the curvature."""
    size = len(slope)
    factor, offset, work = np.empty((size, size)), np.empty(size), np.empty(size)
    bend = BOWL if len(covariance) == SLOPES + size else len(covariance) - 1
    doubt = noise * np.sqrt(abs(covariance[bend, bend]))
    descent = _descend(slope, hessian, knobs, factor, doubt, REACH * radius * np.sqrt(size))
    if np.isnan(descent):
        return radius, 0.0, 0.0
    softness = 0.0
    for i in range(size):
        softness += 1 / factor[i, i] ** 2 / size

    # Probing should cost about as much as not knowing where the optimum is.
    wanted = np.sqrt(softness * (boldness * noise / np.sqrt(memory) + 0.5 * descent / size))
    change = min(max(wanted / radius, 0.25), 4) if noise > 0 else 4
    radius = min(max(radius * change ** (0.5 / (size + 2)), NARROWEST), widest)

    lowest, premium = np.inf, 0.0
    for draw in draws:
        scale = radius / np.sqrt(softness) * (0.6 + 0.8 * draw[size])  # varied, to reveal the curvature
        _perturb(knobs, factor, draw, scale, offset)
        extra = _quadratic_form(hessian, 0, offset, work) / 2
        for i in range(size):
            extra += slope[i] * offset[i]
        unknown = noise * np.sqrt(abs(_quadratic_form(covariance, SLOPES, offset, work)))
        score = (extra - CURIOSITY * unknown) / scale
        if score < lowest:
            lowest, premium = score, extra
            for i in range(size):
                knobs[PROBE, i] = knobs[CENTRE, i] + offset[i]
                premium -= knobs[PUSH, i] * offset[i]
    return radius, premium, 1 / softness
