"""`trimtab run` over real links, from a rig file alone."""

import json
import threading
import time
from itertools import pairwise

import numpy as np
import pytest

from tests.brokers import wait_for
from tests.drivers.bench import Run, rig_text
from tests.drivers.devices import Heaters, MqttDevice, PtyDevice

COUPLING = np.array([[0.10, 0.02, 0.01], [0.02, 0.09, 0.03], [0.01, 0.02, 0.11]])
HEATERS = {
    "heaters": {"count": 2, "send": ["Q1 {value:.2f}", "Q2 {value:.2f}"], "reply": True, "max_step": 15}
}
PLATES = {"plates": {"count": 2, "query": ["T1", "T2"]}}
PLATE_GOAL = {"minimize": "sum((plates - [50, 40]) ** 2)"}
VALVES = {"valves": {"count": 3, "topic": "valve/{index}", "start": 20, "max_step": 10}}


class Rooms:
    """Three coupled rooms that settle at once. They report all the time, or only when `asked`."""

    def __init__(self, broker, stack, asked=False):
        self.valves, self.writes = np.zeros(3), [[], [], []]
        self.device = stack.enter_context(MqttDevice(broker, "valve/+", "ask", answer=self._hear))
        self.sensors = {"rooms": {"count": 3, "topic": "rooms", "key": "climate.temperature"}}
        if asked:
            self.sensors["rooms"]["poll_topic"] = "ask"
        else:
            done = threading.Event()
            threading.Thread(target=self._keep_reporting, args=[done], daemon=True).start()
            stack.callback(done.set)

    @staticmethod
    def temperatures(valves):
        return 14 + COUPLING @ valves

    def _keep_reporting(self, done):
        while not done.wait(0.02):
            self._report()

    def _report(self):
        self.device.say("rooms", json.dumps({"climate": {"temperature": [*self.temperatures(self.valves)]}}))

    def _hear(self, topic, payload):
        if topic == "ask":
            self._report()
        else:
            self.valves[int(topic[-1])] = float(payload)
            self.writes[int(topic[-1])].append(float(payload))


def largest_step(writes):
    return max(abs(after - before) for knob in writes for before, after in pairwise(knob))


def test_three_coupled_rooms_over_a_broker(tmp_path, broker, stack):
    def error(valves):
        return np.sqrt(np.mean((Rooms.temperatures(valves) - [21, 20, 22]) ** 2))

    rooms, goal = Rooms(broker, stack), {"minimize": "mean((rooms - [21, 20, 22]) ** 2)"}
    text = rig_text(rooms.device.link(), VALVES, rooms.sensors, goal=goal, trial={"settle": "100ms"})
    result = stack.enter_context(Run(tmp_path, text, "--trials", "80")).result()
    best = list(result["best"].values())
    assert result["trials"] == 80
    assert error(best) < 0.05 * error([20, 20, 20])
    wait_for(lambda: rooms.valves == pytest.approx(best))
    assert largest_step(rooms.writes) <= 10 + 1e-9


def test_two_heaters_over_a_pty(tmp_path, stack):
    device = stack.enter_context(PtyDevice(tmp_path, heaters := Heaters()))
    text = rig_text(device.link(), HEATERS, PLATES, goal=PLATE_GOAL, trial={"settle": "10ms"})
    result = stack.enter_context(Run(tmp_path, text, "--trials", "60")).result()
    assert result["trials"] == 60
    assert heaters.temperatures(heaters.power) == pytest.approx([50, 40], abs=1.5)
    assert largest_step(heaters.writes) <= 15 + 1e-9


def test_tuning_goes_on_after_a_broker_restart(tmp_path, broker, stack):
    rooms = Rooms(broker, stack, asked=True)
    tables = {"trial": {"settle": "10ms"}, "tuning": {"method": "sdn"}, "supervision": {"link": "dev"}}
    run = stack.enter_context(Run(tmp_path, rig_text(rooms.device.link(), VALVES, rooms.sensors, **tables)))
    run.wait_for_trials(10)
    rooms.device.retry_after(1)  # later than trimtab, whose first setpoints then reach nobody
    broker.restart()
    wait_for(rooms.device.ready.is_set)
    run.wait_for_trials(20)
    wait_for(
        lambda: rooms.device.say("trimtab/bench/command", '{"command": "stop"}') or run.process.poll() == 0
    )
    for trial in run.trials():
        assert trial.failure or trial.readings == pytest.approx(Rooms.temperatures(trial.setting))


def test_tuning_goes_on_after_an_unplug_and_after_reboots(tmp_path, stack):
    device = stack.enter_context(PtyDevice(tmp_path, heaters := Heaters()))

    def reboot(deaf_for, banner):
        def booting(line):
            nonlocal awake_at
            heaters.power, awake_at = [0.0, 0.0], awake_at or time.monotonic() + deaf_for
            if time.monotonic() >= awake_at:
                device.answer = heaters
                return banner
            return None

        awake_at, device.answer = None, booting
        wait_for(lambda: device.answer is heaters)

    knobs = {"heaters": HEATERS["heaters"] | {"start": 40}}
    tables = {"goal": PLATE_GOAL, "trial": {"settle": "10ms"}, "tuning": {"method": "sdn"}}
    run = stack.enter_context(Run(tmp_path, rig_text(device.link(timeout=0.3), knobs, PLATES, **tables)))
    run.wait_for_trials(10)
    device.unplug()
    heaters.power = [0.0, 0.0]
    device.plug()
    run.wait_for_trials(10)
    for deaf_for, banner in (1, "Heaters v2"), (1, None), (0, None):
        reboot(deaf_for, banner)
        run.wait_for_trials(10)
    for trial in run.trials():
        assert not trial.failure
        assert trial.readings == pytest.approx(heaters.temperatures(trial.setting), abs=0.01)


def test_a_sensor_that_falls_silent_sends_the_heaters_to_safe(tmp_path, stack):
    device = stack.enter_context(PtyDevice(tmp_path, heaters := Heaters()))
    knobs = {"heaters": HEATERS["heaters"] | {"start": 40}}
    sensors = {"plates": PLATES["plates"] | {"max_age": 3}}
    tables = {"goal": PLATE_GOAL, "trial": {"settle": 600}, "tuning": {"method": "sdn"}}
    stack.enter_context(Run(tmp_path, rig_text(device.link(timeout=600), knobs, sensors, **tables)))
    wait_for(lambda: heaters.power == [40, 40], 200)
    device.answer = lambda line: heaters(line) and None
    wait_for(lambda: heaters.power == [0, 0])
