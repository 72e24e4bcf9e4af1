import copy
import subprocess
import sys

import numpy as np
import pytest

from trimtab.simulators import plants
from trimtab.simulators.plants import building

DAY = 86400.0
CALM = {"daily_swing": 0, "fronts": 0, "sunshine": 0, "occupancy": 0}


def started(name, size=None, seed=0, **inputs):
    plant = plants.find(name)(size, seed)
    for signal, value in inputs.items():
        plant.inputs[signal][:] = value
    plant.start()
    return plant


def after(plant, seconds, **inputs):
    plant = copy.deepcopy(plant)
    for signal, value in inputs.items():
        plant.inputs[signal][:] = value
    plant.advance(plant.time + seconds)
    return plant.outputs


@pytest.mark.parametrize("name", plants.NAMES)
def test_the_seed_fixes_the_plant_and_its_noise(name):
    def readings(seed):
        plant = started(name, seed=seed)
        plant.advance(100)
        return np.concatenate([plant.read() for _ in range(5)])

    assert np.isfinite(readings(1)).all()
    assert (readings(1) == readings(1)).all()
    assert (readings(1) != readings(2)).any()


@pytest.mark.parametrize("name", plants.NAMES)
def test_reading_more_often_does_not_change_the_plant(name):
    once = started(name)
    once.inputs.values[0] += 5
    often = copy.deepcopy(once)
    once.advance(50 * once.interval)
    for step in range(1, 151):
        often.advance(step * often.interval / 3)
    assert often.outputs.values == pytest.approx(once.outputs.values, rel=0.01)


def test_no_plant_loads_numba():
    code = "import sys; from trimtab.simulators import plants; [plants.find(name)() for name in plants.NAMES]"
    assert subprocess.run([sys.executable, "-c", code + "; sys.exit('numba' in sys.modules)"]).returncode == 0


@pytest.mark.parametrize("zones", [1, 7, 1000])
def test_a_steady_building_loses_what_its_boiler_gives(zones):
    house = started("building", zones, **CALM)
    steady = after(house, 3 * DAY)
    loss = house.loss
    through_walls = 1 / (1 / building.AIR_TO_WALL + 1 / (0.4 * loss))
    lost = (0.6 * loss + through_walls) @ (steady["rooms"] - steady["outside"])
    assert lost / 1000 == pytest.approx(steady["power"].item(), rel=0.005)


def test_a_valve_warms_its_room_slowly_and_robs_distant_radiators():
    house = started("building", 12, valves=30, **CALM)
    house.advance(10 * DAY)
    valves = [100] + [30] * 11
    soon, late = (
        after(house, wait, valves=valves)["rooms"] - house.outputs["rooms"] for wait in (1800, 5 * DAY)
    )
    assert 0 < soon[0] < late[0] / 3
    assert late[0] > late[1] > 0 > late[11]


def test_sun_people_and_windows_move_the_rooms():
    house = started("building", **CALM)
    calm = after(house, 0.55 * DAY)["rooms"]
    assert (after(house, 0.55 * DAY, sunshine=1)["rooms"] > calm + 0.1).all()
    assert after(house, 0.55 * DAY, occupancy=1)["rooms"].max() > calm.max()
    assert (after(house, 0.55 * DAY, windows=1)["rooms"] < calm - 5).all()


def test_gain_moves_every_level_alike_and_a_common_delay_moves_none():
    hall = started("speakers")
    assert after(hall, 5, gains=-6).values == pytest.approx(hall.outputs.values - 6, abs=0.01)
    assert after(hall, 5, delays=7).values == pytest.approx(hall.outputs.values)


def test_an_end_fire_delay_throws_the_bass_forward():
    def contrast(outputs):
        return outputs["listening"].mean() - outputs["quiet"].mean()

    hall = started("speakers", 2)
    assert contrast(after(hall, 5, delays=[3.8, 0])) > contrast(hall.outputs) + 3


def test_one_tclab_heater_warms_both_plates_in_steps_of_the_converter():
    board = started("tclab", heaters=[100, 0])
    board.advance(1200)
    near, far = board.outputs["plates"]
    assert 60 < near < 85 and 27 < far < 40
    assert abs(np.remainder(board.read()[0] / 0.3223 + 0.5, 1) - 0.5) < 1e-9


def test_a_servo_is_sluggish_with_low_gains_and_rings_without_damping():
    drive = started("servo")
    tuned = after(drive, 10, kp=10, ki=10, kd=0.5)
    assert tuned["error"] < drive.outputs["error"] / 2
    assert after(drive, 10, kp=10, ki=10, kd=0.05)["overshoot"] > 70 > 5 > tuned["overshoot"]


def test_a_fibre_couples_best_when_aligned_and_its_screws_have_backlash():
    bench = started("fibre", drift=0, backlash=0)
    aligned = after(bench, 5, mirrors=bench._aligned)
    assert aligned["coupled"] / aligned["reference"] == pytest.approx(0.85)
    loose = started("fibre", drift=0, backlash=10)
    assert after(loose, 5, mirrors=4)["coupled"] == after(loose, 5)["coupled"]
