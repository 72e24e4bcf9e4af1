"""Runs a rig against the real Home Assistant core. It needs mosquitto, and an environment of its own:

    uv venv --python 3.14 /tmp/ha
    uv pip install -p /tmp/ha homeassistant==2026.12.4 paho-mqtt==2.1.0 aiohasupervisor==0.11.0
    /tmp/ha/bin/python -m scripts.check_home_assistant .venv/bin/trimtab

The version is pinned because booting the core without its web server uses internal interfaces.
"""

import asyncio
import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.components import mqtt
from homeassistant.helpers import device_registry, entity_registry
from homeassistant.setup import async_setup_component

from tests.brokers import Broker

RIG = """
name = "Große Halle"
links.broker = {{ kind = "mqtt", host = "127.0.0.1", port = {port} }}
links.plant = {{ kind = "command" }}
knobs.valve = {{ link = "broker", topic = "valve", range = [0, 100], start = 40, resolution = 1, unit = "%" }}
knobs.{tiny} = {{ link = "broker", topic = "gain", range = [0, 0.001], start = 0.0005 }}
sensors.room = {{ link = "plant", command = "echo 20.5", unit = "°C" }}
goal = {{ minimize = "(room + valve / 10 - comfort)**2", targets.comfort = 21 }}
trial.settle = "200ms"
supervision = {{ link = "broker", allow = {allow} }}

[knobs.mode]
link = "broker"
topic = "mode"
range = [0, 1]
start = 0
resolution = 1
values = {{ eco = 0, boost = 1 }}
"""


class Complaints(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.found: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.found.append(f"{record.name}: {record.getMessage()}")


async def boot(folder: Path, broker: Broker) -> core.HomeAssistant:
    (folder / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    for component in ("http", "file_upload", "websocket_api"):
        hass.config.components.add(component)
    await async_setup_component(hass, "homeassistant", {})
    await hass.async_start()
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="broker",
        source="user",
        version=2,
        minor_version=1,
        data={"broker": broker.host, "port": broker.port, "protocol": "5"},
        options={},
        unique_id=None,
        discovery_keys=MappingProxyType({}),
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    return hass


@contextmanager
def running(folder: Path, broker: Broker, tiny: str, allow: list[str]) -> Iterator[subprocess.Popen[bytes]]:
    rig = folder / f"{tiny}.toml"
    rig.write_text(RIG.format(port=broker.port, tiny=tiny, allow=allow), encoding="utf-8")
    with subprocess.Popen([sys.argv[1], "run", rig], stderr=subprocess.DEVNULL) as run:
        try:
            yield run
        finally:
            run.kill()


async def expect(claim: str, condition: Callable[[], object]) -> None:
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.1)
    print(f"ok: {claim}")


async def check(hass: core.HomeAssistant, folder: Path, broker: Broker) -> None:
    def entity(name: str) -> str:
        return name.replace(".", ".grosse_halle_")

    def state(name: str) -> str | None:
        found = hass.states.get(entity(name))
        return found.state if found else None

    async def call(name: str, service: str, **data: float | str) -> None:
        await hass.services.async_call(name.split(".")[0], service, {"entity_id": entity(name)} | data, True)

    births: list[object] = []
    await mqtt.async_subscribe(hass, "homeassistant/status", births.append)
    with running(folder, broker, "tiny", ["set", "reset"]):
        await expect("the rig appears, tuning", lambda: state("sensor.state") == "tuning")
        await expect("a reading arrives", lambda: state("sensor.room") == "20.5")
        await expect("it is one device", lambda: len(device_registry.async_get(hass).devices) == 1)
        await expect(
            "no entity is unavailable", lambda: all(s.state != "unavailable" for s in hass.states.async_all())
        )
        print(" ", *sorted(entity_registry.async_get(hass).entities))
        await call("button.pause", "press")
        await expect("a button pauses it", lambda: state("sensor.state") == "paused")
        await call("number.comfort", "set_value", value=19.5)
        await expect("a number changes a target", lambda: state("number.comfort") == "19.5")
        await call("number.valve", "set_value", value=33)
        await expect("a number sets a knob", lambda: state("number.valve") in ("33", "33.0"))
        await call("number.tiny", "set_value", value=0.25)
        await expect("so does one that is rescaled", lambda: state("number.tiny") == "0.25")
        for word in ("boost", "eco"):
            await call("select.mode", "select_option", option=word)
            await expect(f"a select sets a knob to {word}", lambda word=word: state("select.mode") == word)
        await expect("its best value is a word", lambda: state("sensor.mode_best") in ("eco", "boost"))
        # A crash while Home Assistant is still announcing itself would fail a task of its own.
        await expect("Home Assistant has finished starting", lambda: births)
        await asyncio.to_thread(broker.restart)
        await expect("the broker's crash is noticed", lambda: state("sensor.state") == "unavailable")
        await expect("the rig returns after it", lambda: state("sensor.state") != "unavailable")
    await expect("a killed run is unavailable", lambda: state("sensor.state") == "unavailable")

    with running(folder, broker, "renamed", []) as run:
        await expect(
            "without `set`, knobs are sensors", lambda: state("sensor.renamed") and state("sensor.valve")
        )
        await expect(
            "the old entities are gone",
            lambda: not state("number.tiny") and not state("button.reset_the_fault"),
        )
        await call("button.stop", "press")
        await expect("a button stops it", lambda: run.poll() == 0)


async def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch)) as broker:
        hass = await boot(Path(scratch), broker)
        complaints = Complaints()
        logging.getLogger().addHandler(complaints)
        try:
            await check(hass, Path(scratch), broker)
        finally:
            print(*complaints.found, sep="\n")
            await hass.async_stop()
        # The broker's crash is rightly complained of.
        if any("MQTT server" not in complaint for complaint in complaints.found):
            sys.exit("Home Assistant complained.")


if __name__ == "__main__":
    asyncio.run(main())
