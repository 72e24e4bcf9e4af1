"""A building heated by radiators on one pump.

Each zone is three lumps of heat: its radiator, its air and furniture, and its walls. Zones lose heat
outdoors, and trade it with the zones beside, above and below. They also compete for water: opening one
valve lowers the pump's head for all, and zones far down the pipe get less.
"""

import math

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.compiled import kernel
from trimtab.simulators.plant import Plant, Signals

HOUR, DAY, YEAR = 3600.0, 86400.0, 365 * 86400.0
LONGEST_STEP = 120.0  # under the quickest time constant, a radiator's at full flow, so Euler is stable
SENSOR_LAG = 240.0
ZONES_PER_FLOOR = 4

# A zone of 20 m². Capacities are in J/K, conductances in W/K.
RADIATOR_CAPACITY, AIR_CAPACITY, WALL_CAPACITY = 60e3, 350e3, 1.5e6
AIR_TO_WALL, TO_NEIGHBOUR, THROUGH_FLOOR = 120.0, 14.0, 9.0
RADIATOR_EXPONENT = 1.3
FULL_FLOW = 150.0  # the heat that water carries through an open valve at full head, in W/K
PERSON = 110.0  # W

# The columns of the table of zones, and the rows of the state.
LOSS, RATING, PIPE, WINDOW, FACING, PEOPLE, ARRIVAL, STAY = range(8)
RADIATOR, AIR, WALL, SENSED, SCRATCH = range(5)


class Building(Plant):
    """Time 0 is a midnight in midwinter. The weather depends on the time and the seed alone."""

    interval = 60.0
    warm_up = 4 * DAY
    sizes = range(1, 1001)
    usual_size = 6

    def _build(self) -> None:
        count, uniform = self.size, self.rng.uniform
        # Weather fronts and cloud are each a sum of three slow waves: (radians a second, phase).
        periods = DAY * np.array([3.7, 8.3, 19.1, 0.7, 2.3, 5.9])
        self._waves = np.column_stack([2 * np.pi / periods, uniform(0, 2 * np.pi, 6)])
        self._zones = zones = np.empty((count, 8))
        zones[:, LOSS] = uniform(35, 65, count)
        zones[:, RATING] = zones[:, LOSS] * uniform(0.3, 0.48, count)  # W/K^1.3; installers guess
        zones[:, PIPE] = self.rng.permutation(np.linspace(0.3, 3.0, count))
        zones[:, WINDOW] = uniform(0.2, 0.7, count)  # m² of perfect glass
        zones[:, FACING] = uniform(-1.5, 1.5, count)  # radians west of south
        zones[:, PEOPLE] = self.rng.integers(0, 3, count)
        zones[:, ARRIVAL] = uniform(6, 19, count) * HOUR
        zones[:, STAY] = uniform(3, 10, count) * HOUR
        self._state = np.full((5, count), 20.0)
        self.inputs = Signals(
            valves=np.full(count, 50.0),  # % open
            windows=np.zeros(count),  # 0 shut, 1 wide open
            slope=1.6,  # the boiler's water is at 20 + offset + slope * (20 - outside) °C
            offset=14.0,
            outside_mean=3.0,  # °C in midwinter
            daily_swing=2.5,  # K either way
            fronts=2.5,  # K either way, over days
            seasons=0.0,  # K by which midsummer is warmer
            sunshine=1.0,
            occupancy=1.0,
        )
        self._sensors(
            rooms=(count, 0.05),  # °C
            returns=(count, 0.1),  # °C of the water that leaves each radiator
            outside=(1, 0.1),  # °C
            sun=(1, 2.0),  # W/m²
            supply=(1, 0.1),  # °C
            power=(1, 0.01),  # kW from the boiler
        )

    def _run(self, seconds: float) -> None:
        _simulate(
            self._state, self._zones, self._waves, self.inputs.values, self.outputs.values, self.time, seconds
        )


@kernel
def _simulate(
    state: Array, zones: Array, waves: Array, inputs: Array, outputs: Array, time: float, seconds: float
) -> None:
    n = len(zones)
    slope, offset, outside_mean, daily_swing, fronts, seasons, sunshine, occupancy = inputs[2 * n :]
    radiator, air, wall, sensed = state[RADIATOR], state[AIR], state[WALL], state[SENSED]
    flow, before = outputs[:n], state[SCRATCH]

    # Valve and pipe resist in series; the pump's head falls with the square of the total flow.
    total = 0.0
    for i in range(n):
        opening = (min(max(inputs[i], 0.0), 100.0) / 100) ** 1.5
        flow[i] = opening / math.sqrt(1 + zones[i, PIPE] * opening**2)
        total += flow[i]
    head = FULL_FLOW / math.sqrt(1 + (2 * total / n) ** 2)

    steps = max(math.ceil(seconds / LONGEST_STEP), 1)
    dt = seconds / steps
    outside = sun = supply = power = 0.0
    for _ in range(steps):
        time += dt
        front = cloud = 0.0
        for k in range(3):
            front += math.sin(waves[k, 0] * time + waves[k, 1]) / 2
            cloud += math.sin(waves[k + 3, 0] * time + waves[k + 3, 1]) / 6
        summer = (1 - math.cos(2 * math.pi * time / YEAR)) / 2
        past_noon = 2 * math.pi * (time / DAY - 0.5)
        outside = outside_mean + seasons * summer + fronts * front + daily_swing * math.cos(past_noon - 0.8)
        sun = sunshine * 700 * (0.5 - cloud) * max(math.cos(past_noon) - 0.35, 0.0)
        supply = min(20 + offset + slope * (20 - outside), 85.0)

        power = 0.0
        for i in range(n):
            before[i] = air[i]
        for i in range(n):
            here = before[i]
            delivered = head * flow[i] * max(supply - radiator[i], 0.0)
            emitted = zones[i, RATING] * max(radiator[i] - here, 0.0) ** RADIATOR_EXPONENT
            stored = AIR_TO_WALL * (here - wall[i])
            # Three fifths of the loss is draught and glass; the rest goes through the walls.
            gain = zones[i, LOSS] * (0.6 + 3 * min(max(inputs[n + i], 0.0), 1.0)) * (outside - here)
            if i % ZONES_PER_FLOOR > 0:
                gain += TO_NEIGHBOUR * (before[i - 1] - here)
            if (i + 1) % ZONES_PER_FLOOR > 0 and i + 1 < n:
                gain += TO_NEIGHBOUR * (before[i + 1] - here)
            if i >= ZONES_PER_FLOOR:
                gain += THROUGH_FLOOR * (before[i - ZONES_PER_FLOOR] - here)
            if i + ZONES_PER_FLOOR < n:
                gain += THROUGH_FLOOR * (before[i + ZONES_PER_FLOOR] - here)
            if sun > 0:
                gain += sun * zones[i, WINDOW] * max(math.cos(past_noon - zones[i, FACING]), 0.2)
            if (time - zones[i, ARRIVAL]) % DAY < zones[i, STAY]:
                gain += occupancy * PERSON * zones[i, PEOPLE]
            radiator[i] += dt * (delivered - emitted) / RADIATOR_CAPACITY
            air[i] += dt * (emitted + gain - stored) / AIR_CAPACITY
            wall[i] += dt * (stored + 0.4 * zones[i, LOSS] * (outside - wall[i])) / WALL_CAPACITY
            sensed[i] += dt * (here - sensed[i]) / SENSOR_LAG
            power += delivered

    for i in range(n):
        outputs[i], outputs[n + i] = sensed[i], radiator[i]
    outputs[2 * n], outputs[2 * n + 1] = outside, sun
    outputs[2 * n + 2], outputs[2 * n + 3] = supply, power / 1000
