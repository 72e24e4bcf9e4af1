"""Finds the readings that the other trials contradict."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.methods.auto.evidence import Evidence

WILD = 4.5  # in standard deviations
# Away from other trials the model is wrong more often than it thinks, and a surprise there is news.
HUMILITY = 12.0
FEWEST = 5


def wild_rows(evidence: Evidence) -> dict[int, Array]:
    """Leaves each trial out in turn, and the worst for good while it is wild. Gives each one's errors."""
    whiten, weights, count = evidence.whiten, evidence.weights[:, evidence.live], len(evidence.noise)
    wild: dict[int, Array] = {}
    if count < FEWEST or not weights.size:
        return wild
    limit = (WILD + np.log(weights.shape[1]) / 3) * (1 + (10 / count) ** 2)
    kept, sharpness = np.ones(count, dtype=bool), (whiten**2).sum(0)
    while len(wild) < count / 5:
        variance = evidence.noise + HUMILITY * np.maximum(1 / sharpness - evidence.noise, 0)
        errors = weights / (sharpness * np.sqrt(variance))[:, None]
        worst = int((np.abs(errors).max(1) * kept).argmax())
        kept[worst] = False
        column = whiten.T @ whiten[:, worst]
        share = column / sharpness[worst]
        whiten = whiten - np.outer(whiten[:, worst], share)
        weights = weights - np.outer(share, weights[worst])
        sharpness = np.where(kept, np.maximum(sharpness - share * column, 1e-12 * sharpness), 1)
        others = np.sort(np.abs(weights[kept]) / np.sqrt(sharpness[kept])[:, None], axis=0)
        usual = others[int(0.8 * len(others))] / 1.28
        if (np.abs(errors[worst]) <= limit * usual).all():
            break
        wild[worst] = errors[worst]
    return wild
