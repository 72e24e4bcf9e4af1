"""A laser beam steered into a single-mode fibre by two motorised mirrors.

The power coupled is the overlap of two Gaussian modes, which falls with the beam's offset and with its
angle. Each mirror changes both, so the optimum lies along a narrow diagonal valley. The screws have
backlash, the mounts drift with the room's temperature, and the laser's power wanders.
"""

import math

import numpy as np

from trimtab.simulators.plant import Plant, Signals, approach

TILT_PER_STEP = 1e-6  # rad of beam
TO_FIBRE = np.array([1.6, 0.4])  # m from each mirror
WAIST = 0.5e-3  # m
DIVERGENCE = 780e-9 / (math.pi * WAIST)  # rad
BEST_COUPLING = 0.85
MOTOR_LAG = 0.1
ROOM_CYCLE = 7200.0  # the air conditioning's period


class Fibre(Plant):
    """The axes are: first mirror across, first mirror up, second mirror across, second mirror up."""

    interval = 0.25
    warm_up = 10.0

    def _build(self) -> None:
        self.inputs = Signals(
            mirrors=np.zeros(4),  # motor steps
            backlash=4.0,  # steps
            drift=15.0,  # steps either way
            laser=5.0,  # mW
        )
        self._sensors(coupled=(1, 0.005), reference=(1, 0.005))  # mW
        self._aligned = self.rng.uniform(120, 260, 4) * np.tile(self.rng.choice([-1, 1], 2), 2)
        self._phases = self.rng.uniform(0, 2 * np.pi, 4)
        self._motors, self._screws = np.zeros(4), np.zeros(4)

    def _run(self, seconds: float) -> None:
        time, play = self.time + seconds, abs(self.inputs["backlash"]) / 2
        approach(self._motors, self.inputs["mirrors"], seconds, MOTOR_LAG)
        self._screws = np.clip(self._screws, self._motors - play, self._motors + play)
        drift = self.inputs["drift"] * np.sin(2 * np.pi * time / ROOM_CYCLE + self._phases)
        tilts = TILT_PER_STEP * (self._screws - self._aligned - drift).reshape(2, 2)
        mismatch = np.sum((TO_FIBRE @ tilts / WAIST) ** 2 + (tilts.sum(axis=0) / DIVERGENCE) ** 2)
        power = self.inputs["laser"].item() * (1 + 0.02 * math.sin(time / 37))
        self.outputs.values[:] = power * BEST_COUPLING * math.exp(-mismatch), power
