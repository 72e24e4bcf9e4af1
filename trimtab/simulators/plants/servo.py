"""A geared motor that holds a loaded arm under its own PID loop.

The drive steps the arm back and forth, and reports how the last full cycle went. Current lag, a
filtered derivative, saturation and the encoder's steps punish high gains; friction and the load, low ones.
"""

import math

from trimtab.simulators.plant import Plant, Signals

CYCLE = 2.0  # seconds there and back
SAMPLE = 0.002  # the PID loop's period
STEP = 0.5  # rad
MAX_TORQUE = 2.0  # N·m
ROTOR = 0.002  # kg·m², the inertia with no arm at all
VISCOUS, DRY = 0.02, 0.02  # friction, in N·m·s and N·m
CURRENT_LAG, DERIVATIVE_LAG = 0.012, 0.008
ENCODER_STEP = 2 * math.pi / 4096
FORGETS_WITHIN = 10  # cycles


class Servo(Plant):
    interval = CYCLE
    warm_up = 3 * CYCLE

    def _build(self) -> None:
        self.inputs = Signals(
            kp=1.0,  # N·m/rad
            ki=0.5,  # N·m/(rad·s)
            kd=0.1,  # N·m·s/rad
            inertia=self.rng.uniform(0.008, 0.012),  # kg·m²
            load=self.rng.uniform(0.15, 0.25),  # N·m with the arm level
        )
        # Mean error and overshoot in % of the step; effort is the rms torque in % of the most.
        self._sensors(error=(1, 0.1), overshoot=(1, 0.2), effort=(1, 0.1))
        self._state = 0.0, 0.0, 0.0, 0.0, 0.0

    def _run(self, seconds: float) -> None:
        cycles = math.floor((self.time + seconds) / CYCLE) - math.floor(self.time / CYCLE)
        for _ in range(min(cycles, FORGETS_WITHIN)):
            self._cycle()

    def _cycle(self) -> None:
        angle, speed, torque, integral, smoothed = self._state
        kp, ki, kd, inertia, load = self.inputs.values.tolist()
        samples = round(CYCLE / SAMPLE)
        errors = overshoot = effort = 0.0
        for sample in range(samples):
            outward = sample < samples // 2
            measured = round(angle / ENCODER_STEP) * ENCODER_STEP
            error = (STEP if outward else 0.0) - measured
            rate = (measured - smoothed) / DERIVATIVE_LAG
            smoothed += SAMPLE * rate
            demand = kp * error + integral - kd * rate
            if abs(demand) < MAX_TORQUE:  # no wind-up while saturated
                integral += SAMPLE * ki * error
            torque += SAMPLE * (min(max(demand, -MAX_TORQUE), MAX_TORQUE) - torque) / CURRENT_LAG
            drag = VISCOUS * speed + DRY * math.tanh(speed / 0.02)
            speed += SAMPLE * (torque - drag - load * math.cos(angle)) / max(inertia, ROTOR)
            angle += SAMPLE * speed
            errors += abs(error)
            overshoot = max(overshoot, -error if outward else error)
            effort += torque**2
        self._state = angle, speed, torque, integral, smoothed
        self.outputs["error"][:] = 100 * errors / samples / STEP
        self.outputs["overshoot"][:] = 100 * overshoot / STEP
        self.outputs["effort"][:] = 100 * math.sqrt(effort / samples) / MAX_TORQUE
