"""From the estimator to the next trial: move the centre downhill, then score random perturbations of it."""

import numpy as np

from trimtab.controller.arrays import Array, Indices
from trimtab.controller.compiled import kernel
from trimtab.controller.methods.ndcao.estimator import BOWL, LEVEL, NOISE, SLOPES

# Rows of the table of prices. Its columns are the signals, then the knobs.
AT, PRICE, BEND = range(3)
# Rows of an agent's table of knobs.
CENTRE, PROBE, RESOLUTION, MAX_STEP = range(4)


@kernel
def cost_model(
    weights: Array, products: Indices, signals: Array, prices: Array, knobs: Array, slope: Array, hessian: Array
) -> float:
    """Fills in the cost's slope and Hessian at the centre, by the chain rule. Returns the cost's noise."""
    count, size = len(weights), len(slope)
    for i in range(size):
        at, price, bend = prices[AT, count + i], prices[PRICE, count + i], prices[BEND, count + i]
        slope[i] = price + bend * (knobs[CENTRE, i] - at)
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
def plan(
    slope: Array, hessian: Array, covariance: Array, knobs: Array, draws: Array,
    noise: float, memory: float, radius: float, boldness: float, widest: float, K: Array
) -> tuple[float, float]:  # fmt: skip
    """Moves the centre and picks the probe. Returns the new radius, and what the probe should cost extra."""
    size = len(slope)
    held, step, factor = np.zeros(size), np.zeros(size), np.empty((size, size))
    steepness = 0.0
    for i in range(size):
        held[i] = knobs[CENTRE, i] <= 0 if slope[i] > 0 else knobs[CENTRE, i] >= 1
        step[i] = 0 if held[i] else -slope[i]
        steepness += step[i] ** 2
    reach = K[19] * radius * np.sqrt(size)
    doubt = noise * np.sqrt(abs(covariance[BOWL, BOWL] if len(covariance) == SLOPES + size else covariance[-1, -1]))
    damping = K[20] * doubt + K[21] * np.sqrt(steepness) / reach + 1e-100
    for _ in range(200):
        if _factorise(hessian, damping, held, factor):
            break
        damping *= 3
    else:
        return radius, 0.0

    descent = 0.0
    for i in range(size):
        step[i] /= factor[i, i]
        descent += step[i] ** 2
        for j in range(i + 1, size):
            step[j] -= factor[i, j] * step[i]
    length = _back_substitute(factor, step)
    share = min(K[22], reach / length) if length > 0 else 0.0
    softness = 0.0
    for i in range(size):
        move = min(max(share * step[i], -knobs[MAX_STEP, i] / 2), knobs[MAX_STEP, i] / 2)
        move = min(max(move, -knobs[CENTRE, i]), 1 - knobs[CENTRE, i])
        knobs[CENTRE, i] += move
        for j in range(size):
            slope[j] += hessian[i, j] * move
        softness += 1 / factor[i, i] ** 2 / size

    # Probing should cost about as much as not knowing where the optimum is.
    wanted = np.sqrt(softness * (boldness * noise / np.sqrt(memory) + K[23] * descent / size))
    if noise == 0:
        wanted = widest
    radius *= min(max(wanted / radius, 0.25), 4) ** (K[24] / (size + 2))
    radius = min(max(radius, 1e-7), widest)

    lowest, premium = np.inf, 0.0
    for draw in draws:
        for i in range(size):
            step[i] = 1 if draw[i] < 0.5 else -1
            if size < 4:
                step[i] *= 0.5 + (2 * draw[i]) % 1
        _back_substitute(factor, step)
        scale = radius / np.sqrt(softness) * (1 + K[25] * (2 * draw[size] - 1))
        for i in range(size):
            centre, grain = knobs[CENTRE, i], knobs[RESOLUTION, i]
            value = centre + min(max(scale * step[i], -knobs[MAX_STEP, i] / 2), knobs[MAX_STEP, i] / 2)
            if grain > 0:  # dithered, or a small radius would never reach the next legal value
                value = grain * np.rint(value / grain + 1.3 * ((64 * draw[i]) % 1 - 0.5))
            step[i] = min(max(value, 0), 1) - centre
        extra = novelty = 0.0
        for i in range(size):
            bend = unknown = 0.0
            for j in range(size):
                bend += hessian[i, j] * step[j]
                unknown += covariance[SLOPES + i, SLOPES + j] * step[j]
            extra += (slope[i] + bend / 2) * step[i]
            novelty += unknown * step[i]
        score = (extra - K[26] * noise * np.sqrt(abs(novelty))) / scale
        if score < lowest:
            lowest, premium = score, extra
            for i in range(size):
                knobs[PROBE, i] = knobs[CENTRE, i] + step[i]
    return radius, premium
