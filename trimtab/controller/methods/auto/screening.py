"""Finds the readings that the other trials contradict: wild ones, and those after a sudden change."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.methods.auto.evidence import Evidence

WILD = 4.5  # in standard deviations
# Away from other trials the model is wrong more often than it thinks, and a surprise there is news.
HUMILITY = 16.0
FEWEST = 5  # trials, before any is doubted
JUMP_SURPRISE = 3.5  # in standard deviations


def wild_rows(evidence: Evidence) -> list[int]:
    """Leaves each trial out in turn, and the worst for good while it is wild."""
    whiten, weights, count = (
        evidence.whiten,
        evidence.whiten.T @ evidence.white_targets[:, evidence.live],
        len(evidence.noise),
    )
    wild: list[int] = []
    if count < FEWEST or not weights.size:
        return wild
    limit = (WILD + np.log(weights.shape[1]) / 3) * (1 + (10 / count) ** 2)
    kept, precision = np.ones(count, dtype=bool), (whiten**2).sum(0)
    while len(wild) < count / 5:
        variance = evidence.noise + HUMILITY * np.maximum(1 / precision - evidence.noise, 0)
        errors = weights / (precision * np.sqrt(variance))[:, None]
        worst = int((np.abs(errors).max(1) * kept).argmax())
        kept[worst] = False
        column = whiten.T @ whiten[:, worst]
        share = column / precision[worst]
        whiten = whiten - np.outer(whiten[:, worst], share)
        weights = weights - np.outer(share, weights[worst])
        precision = np.where(kept, np.maximum(precision - share * column, 1e-12 * precision), 1)
        others = np.sort(np.abs(weights[kept]) / np.sqrt(precision[kept])[:, None], axis=0)
        usual = others[int(0.8 * len(others))] / 1.28
        if (np.abs(errors[worst]) <= limit * usual).all():
            break
        wild.append(worst)
    return wild


def agree(earlier: Array, later: Array, values: Array) -> bool:
    """Whether two surprising rows of values lie the same way from the recent ones."""
    usual = values[-10:]
    spread = usual.std(0) + 1e-9 * np.abs(usual).max(0) + 1e-100
    a, b = (earlier - usual.mean(0)) / spread, (later - usual.mean(0)) / spread
    return bool(np.linalg.norm(a - b) < 0.7 * max(np.linalg.norm(a), np.linalg.norm(b)))


def jump_moment(evidences: list[Evidence], clock: Array, fresh: int, tracking: bool) -> float | None:
    """When the plant may have changed: at a recent trial that the earlier ones did not foresee."""
    witnesses = 2 if tracking else 3  # a search meets more surprises that are only the model's own errors
    recent = slice(max(len(clock) - fresh - 3, 10), max(len(clock) - witnesses + 1, 0))
    surprise = np.abs(np.hstack([evidence.white_errors[recent] for evidence in evidences])).max(1)
    if surprise.max(initial=0) < JUMP_SURPRISE:
        return None
    return float(clock[recent][np.argmax(surprise >= max(JUMP_SURPRISE, surprise.max() / 2))])
