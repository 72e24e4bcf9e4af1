"""The real sketch on an emulated Uno. Times are the board's own, so a busy machine does not change them."""

import math
import random
import shutil
import signal
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple

import pytest
import serial

from tests.brokers import wait_for
from tests.drivers.bench import Run, rig_text
from tests.tools import needs
from trimtab.drivers import framed
from trimtab.drivers.common.codecs import frames

FIRMWARE = Path(__file__).parents[2] / "firmware"
PARTS = ("/usr/share/arduino/hardware/arduino/avr", "/usr/include/simavr")
HEATERS = {"heaters": {"count": 2, "channel": 0, "start": 20, "safe": 4}}
PROBES = {"probes": {"count": 2, "channel": 0}}
SAFE_DUTIES = (10, 10, 0, 0, 0, 0)


class Change(NamedTuple):
    at: int
    last_byte_at: int
    duties: tuple[int, ...]


class Uno:
    def __init__(self, process):
        self.process, self.changes = process, []
        self.link = {"kind": "framed", "port": process.stdout.readline().strip(), "timeout": 1}
        threading.Thread(target=self._follow, daemon=True).start()
        wait_for(lambda: self.changes)

    def reaches(self, duties):
        return wait_for(lambda: self.changes[-1].duties == duties and self.changes[-1])

    def _follow(self):
        for line in self.process.stdout:
            at, last_byte_at, *duties = map(int, line.split())
            self.changes.append(Change(at, last_byte_at, tuple(duties)))


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    present = shutil.which("avr-g++") and all(Path(part).is_dir() for part in PARTS)
    needs(present, "the packages named in firmware/Makefile")
    folder = tmp_path_factory.mktemp("firmware")
    subprocess.run(["make", "-s", "-C", FIRMWARE, f"BUILD={folder}"], check=True)
    return folder


@pytest.fixture
def uno(build, stack):
    process = subprocess.Popen([build / "uno", build / "sketch.elf"], stdout=subprocess.PIPE, text=True)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return Uno(process)


def test_a_vector_is_applied_at_once_and_read_back(bench, uno):
    rig = bench(uno.link | {"dead_man": 60}, HEATERS, PROBES).up()
    rig.set(heaters_1=100, heaters_2=40)
    uno.reaches((255, 102, 0, 0, 0, 0))
    assert len(uno.changes) == 2
    assert rig.read("heaters_2", "probes_1", "probes_2") == pytest.approx([40, 3.4, 1.2], abs=0.02)


def test_a_corrupted_or_unsound_frame_never_moves_an_output(uno):
    def setting(sequence, *outputs):
        return frames.Frame(frames.SET, sequence, frames.setting(60, outputs)).encode()

    sound, chance = setting(1, (0, 50, 0), (1, 60, 0)), random.Random(0)
    inner = range(1, len(sound) - 1)
    bad = [sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1 :] for at in inner for bit in range(8)]
    bad += [sound[:at] + sound[at + 1 :] for at in inner] + [sound[:at] for at in inner]
    bad += [chance.randbytes(300) for _ in range(5)]
    unsound = [(1, math.nan, 0), (1, math.inf, 0), (1, 101, 0), (1, -1, 0), (1, 50, math.nan), (6, 50, 0)]
    bad += [setting(2, (0, 50, 0), output) for output in unsound]
    decoder, answers = frames.Decoder(), []
    with serial.Serial(uno.link["port"], timeout=0) as port:
        port.write(b"".join(bad) + setting(3, (2, 100, 0)))
        wait_for(
            lambda: answers.extend(decoder.feed(port.read(999))) or b"s" in [one.kind for one in answers]
        )
    uno.reaches((0, 0, 255, 0, 0, 0))
    assert len(uno.changes) == 2
    assert [answer.kind for answer in answers] == [b"e"] * len(unsound) + [b"s"]


def test_a_hung_loop_lets_the_outputs_fall_back_although_it_is_still_polled(bench, uno):
    rig = bench(uno.link | {"dead_man": 1}, HEATERS, PROBES).up()
    rig.set(heaters_1=100, heaters_2=100)
    wait_for(lambda: rig.link.poll() or uno.changes[-1].duties == SAFE_DUTIES)
    rig.until(lambda: rig.ups == 2, poll=True)


def test_a_reboot_is_noticed(bench, uno):
    rig = bench(uno.link | {"dead_man": 60}, HEATERS, PROBES).up()
    rig.set(heaters_1=100, heaters_2=100)
    uno.reaches((255, 255, 0, 0, 0, 0))
    uno.process.send_signal(signal.SIGUSR1)
    uno.reaches((0,) * 6)
    rig.until(lambda: rig.ups == 2, poll=True)


def test_a_rig_that_does_not_fit_the_sketch_gets_no_setpoint(bench, uno, monkeypatch):
    monkeypatch.setattr(framed, "PATIENCE", 0)
    rig = bench(uno.link, {"heater": {"channel": 0, "range": [0, 255]}}, {"probe": {"channel": 6}})
    rig.until(lambda: "beyond its sketch's 0 to 100" in (rig.down or ""))
    assert "has 6 inputs" in rig.down


def test_a_line_that_only_echoes_is_no_board(bench, monkeypatch):
    monkeypatch.setattr(framed, "PATIENCE", 0)
    rig = bench({"kind": "framed", "port": "loop://", "timeout": 0.05}, HEATERS, PROBES)
    assert "Is trimtab's firmware on it" in rig.until(lambda: rig.down)


def test_tuning_and_then_the_best_setting_stays(tmp_path, uno):
    goal = {"minimize": "sum((probes - [2.2, 1.2]) ** 2)"}
    text = rig_text(uno.link | {"dead_man": 1}, HEATERS, PROBES, goal=goal, trial={"settle": "10ms"})
    with Run(tmp_path, text, "--trials", "50") as run:
        result = run.result()
    assert result["best"] == pytest.approx({"heaters_1": 60, "heaters_2": 40}, abs=3)
    threading.Event().wait(1.5)  # a dead-man time, in which nothing may happen
    assert uno.changes[-1].duties[:2] == pytest.approx([2.55 * one for one in result["best"].values()], abs=1)


def test_the_outputs_are_safe_within_the_dead_man_time_of_a_kill(tmp_path, uno):
    with Run(tmp_path, rig_text(uno.link | {"dead_man": 1}, HEATERS, PROBES, trial={"settle": 600})) as run:
        wait_for(lambda: uno.changes[-1].duties == (51, 51, 0, 0, 0, 0), 200)
        run.process.kill()
        fall = uno.reaches(SAFE_DUTIES)
    assert fall.at - fall.last_byte_at <= 1005  # the last frame and this report take a few milliseconds
