"""What to model: the sensors that the cost depends on, or the cost itself."""

import numpy as np

from trimtab.controller.arrays import Array, Indices, OfReadings

SWINGS = np.array([-1000, -30, -1, -0.01, 0.01, 1, 30, 1000])  # as multiples of a reading


def price(cost: OfReadings, readings: Array, points: Array) -> Array:
    """The cost of imagined readings; infinite where it cannot be computed."""
    with np.errstate(all="ignore"):
        costs = cost(readings, np.broadcast_to(points, (len(readings), points.shape[-1])))
    return np.where(np.isfinite(costs), costs, np.inf)


def sensors_to_model(cost: OfReadings, readings: Array, point: Array) -> Indices:
    """None are returned when the cost only ranks one sensor's reading, so that it says all there is."""
    swings = np.diag(np.abs(readings) + 1e-3)
    costs = np.array([price(cost, readings + swing * swings, point) for swing in SWINGS])
    everywhere = price(cost, readings + SWINGS[:, None] * swings.diagonal(), point)
    used = np.flatnonzero((costs != price(cost, readings[None], point)).any(0))
    if len(used) and np.array_equal(everywhere, costs[:, used[0]]) and len(used) == 1:
        steps = np.diff(everywhere[np.isfinite(everywhere)])
        elsewhere = price(cost, np.tile(readings, (3, 1)), np.array([point, 0 * point, 0 * point + 1]))
        if ((steps > 0).all() or (steps < 0).all()) and (elsewhere == elsewhere[0]).all():
            return used[:0]
        return used
    # With max() or a product, a sensor may matter only once another has moved.
    hidden = [
        np.flatnonzero(price(cost, base + swings * 30, point) != price(cost, base[None], point))
        for base in readings + SWINGS[[2, 5], None] * swings.diagonal()
    ]
    return np.unique(np.concatenate([used, *hidden]))
