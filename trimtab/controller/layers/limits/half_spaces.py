"""One Newton step onto several limits at once."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.compiled import kernel


@kernel
def enter_half_spaces(points: Array, excess: Array, gradient: Array, box: Array, depth: float) -> None:
    """Moves each point the least that puts it `depth` inside every linearised limit, and in the box.

    Hildreth's method: coordinate ascent on the multipliers.
    """
    for row in range(len(points)):
        origin, unclipped = points[row].copy(), points[row].copy()
        multipliers = np.zeros(excess.shape[1])
        for _ in range(60):
            largest = 0.0
            for limit in range(len(multipliers)):
                slope, over, square, movable = gradient[row, limit], excess[row, limit], 0.0, 0.0
                for i in range(len(origin)):
                    over += slope[i] * (points[row, i] - origin[i])
                    square += slope[i] ** 2
                    movable += slope[i] ** 2 * (box[0, i] < unclipped[i] < box[1, i])
                over += depth * np.sqrt(square)
                if not (square > 0 and np.isfinite(over)):
                    continue
                change = max(over / max(movable, 0.55 * square), -multipliers[limit])
                multipliers[limit] += change
                largest = max(largest, abs(change) * np.sqrt(square))
                for i in range(len(origin) if change else 0):
                    unclipped[i] -= change * slope[i]
                    points[row, i] = min(max(unclipped[i], box[0, i]), box[1, i])
            if largest < 0.1 * depth:
                break
