"""Which knob each sensor mainly answers to. Hints are a head start in this contest, and can lose it."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.methods.auto.evidence import Evidence, profile

HINT_ODDS = 3.0  # natural logarithms of the prior odds, against a sensor with no main knob
GUESS_ODDS = -2.0


def rewire(evidence: Evidence, hinted: Array) -> Array:
    """For each sensor the likeliest of: no main knob, the hinted ones, and any one knob either way."""
    knobs, sensors = hinted.shape
    inputs, targets = evidence.whiten @ evidence.inputs[:, :knobs], evidence.white_targets

    def misfit(overlap: Array, square: Array) -> Array:
        return profile(evidence.yy, overlap, square, evidence.hyper.of["lead"], evidence.spread, len(inputs))[
            1
        ]

    overlaps, squares, each = inputs.T @ targets, (inputs**2).sum(0), np.arange(sensors)
    main = (overlaps**2 / (squares + 1 / evidence.spread)[:, None]).argmax(0)
    overlap, told = overlaps[main, each], inputs @ hinted
    choice = np.argmin(
        [
            misfit(np.zeros(sensors), np.zeros(sensors)),
            misfit((told * targets).sum(0), (told**2).sum(0)) - HINT_ODDS * hinted.any(0),
            misfit(np.abs(overlap), squares[main]) - GUESS_ODDS + np.log(2 * knobs),
        ],
        axis=0,
    )
    wiring = np.where(choice == 1, hinted, 0.0)
    wiring[main, each] += np.sign(overlap) * (choice == 2)
    return wiring.astype(np.int8)
