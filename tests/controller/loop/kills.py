"""Kills a real run at random moments, against a real broker, and audits what its devices heard."""

import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from itertools import pairwise

from tests.brokers import wait_for
from trimtab.drivers.mqtt.broker import BrokerSettings
from trimtab.drivers.mqtt.connection import Connection
from trimtab.journal.reader import Reader
from trimtab.journal.store import clear_latch

MAX_STEP, SAFE = 5, 0
RIG = """
name = "cellar"
[links.broker]
kind = "mqtt"
host = "127.0.0.1"
port = {port}
[knobs.valves]
link = "broker"
count = 2
topic = "cellar/valve/{{index}}"
range = [0, 100]
start = 40
safe = 0
max_step = 5
[sensors.rooms]
link = "broker"
count = 2
topic = "cellar/room/{{index}}"
max_age = "1min"
[sensors.plate]
link = "broker"
topic = "cellar/plate"
max_age = "1min"
[goal]
minimize = "sum((rooms - 21)**2)"
limits = ["plate <= 60"]
[trial]
settle = {settle}
[tuning]
method = "sdn"
{tuning}
[supervision]
link = "broker"
"""


class Cellar:
    def __init__(self, broker, folder, settle=0.005, tuning=""):
        self.rig, self.state, self.log = folder / "cellar.toml", folder / "cellar.state", folder / "log"
        self.rig.write_text(RIG.format(port=broker.port, settle=settle, tuning=tuning))
        self.writes, self.reported, self.plate = ([], []), [], 20
        self.processes, self.period = [], 0.005
        self._closed = threading.Event()
        self._connection = Connection(BrokerSettings(host=broker.host, port=broker.port))
        self._connection.subscribe(
            "cellar/valve/+", lambda m: self.writes[int(m.topic[-1])].append(float(m.payload))
        )
        self._connection.subscribe(
            "trimtab/cellar/trial", lambda m: self.reported.append(json.loads(m.payload))
        )

    def __enter__(self):
        self._connection.open()
        assert self._connection.wait_until_up(60)
        threading.Thread(target=self._report, daemon=True).start()
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()
            process.wait()
        self._closed.set()
        self._connection.close()

    def _report(self):
        while not self._closed.wait(self.period):
            self._connection.publish("cellar/plate", str(self.plate))
            for room, values in enumerate(self.writes):
                self._connection.publish(f"cellar/room/{room}", str(15 + 0.1 * (values or [0])[-1]))

    @property
    def valves(self):
        return [values[-1] if values else None for values in self.writes]

    def trimtab(self, verb, *more, **options):
        with self.log.open("a") as log:
            command = [sys.executable, "-m", "trimtab", verb, self.rig, *more]
            self.processes.append(subprocess.Popen(command, **{"stdout": log, "stderr": log} | options))
        return self.processes[-1]

    def tuning(self, trials=1, **options):
        wanted, process = len(self.reported) + trials, self.trimtab("run", **options)
        wait_for(lambda: len(self.reported) >= wanted or process.poll() is not None, 200)
        assert process.poll() is None, self.log.read_text()[-2000:]
        return process

    def drain(self):
        """Returns once the broker has handed over all that it got before now."""
        count = len(self.reported)
        self._connection.publish("trimtab/cellar/trial", "null")
        wait_for(lambda: None in self.reported[count:])
        self.reported.remove(None)

    def largest_step(self):
        return max(abs(b - a) for values in self.writes for a, b in pairwise(values) if b != SAFE)


def kill_repeatedly(cellar, kills, seed=0):
    """Every fourth kill races a breach. Returns a count of each thing that must not happen."""
    rng, found = random.Random(seed), Counter()
    for kill in range(kills):
        heard = [len(values) for values in cellar.writes]
        was_safe = [value == SAFE for value in cellar.valves]
        process = cellar.tuning()
        firsts = [values[begin] for values, begin in zip(cellar.writes, heard, strict=True)]
        found["stale setpoints"] += sum(
            safe and first > MAX_STEP for safe, first in zip(was_safe, firsts, strict=True)
        )
        time.sleep(rng.uniform(0, 0.3))
        if kill % 4 == 3:
            cellar.plate = 70
            time.sleep(rng.uniform(0, 0.03))
        process.kill()
        process.wait()
        cellar.plate = 20
        cellar.drain()
        latched = clear_latch(cellar.state, time.time())
        found["lost latches"] += kill % 4 == 3 and cellar.valves == [SAFE, SAFE] and not latched
    with Reader(cellar.state) as reader:
        stored = Counter(trial.number for _, trial in reader.trials())
    reported = Counter(trial["trial"] for trial in cellar.reported)
    found["lost trials"] = len(reported.keys() - stored.keys())
    found["trials counted twice"] = sum(count > 1 for count in (*stored.values(), *reported.values()))
    found["steps over max_step"] = int(cellar.largest_step() > MAX_STEP + 1e-6)
    return dict(found)
