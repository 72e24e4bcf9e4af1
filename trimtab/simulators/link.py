"""The `simulator` link: a plant in this process, which moves on whenever it is written to or read."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from trimtab.configs.fields import AnyCase, Number, PositiveDuration, Settings
from trimtab.configs.links import Channel, LinkKind, LinkPlan, Mistake
from trimtab.controller.inbox import Inbox
from trimtab.controller.ports import Link
from trimtab.simulators import plants
from trimtab.simulators.plant import Plant, Signals


class SimulatorSettings(Settings):
    plant: Annotated[Literal[plants.NAMES], AnyCase]  # type: ignore[valid-type]
    size: int | None = Field(None, ge=1, strict=True)
    """How many zones or speakers. By default, as many as the first vector of knobs has."""
    seed: int = Field(0, ge=0, strict=True)
    """Picks the plant, its weather, its noise and its random faults."""
    noise: Number = Field(1, ge=0)
    """Sensor noise, as a multiple of the usual."""
    inputs: dict[str, Number | list[Number]] = Field(default_factory=dict)
    """Values for those of the plant's inputs that are no knobs."""
    interval: PositiveDuration | None = None
    """How often the sensors are read. Each plant has its own default."""
    speed: Number | None = Field(None, gt=0, le=1e7)
    """Simulated seconds per real second, for watching. Without it, time jumps."""


class SensorAddress(Settings):
    signal: str | None = None
    """The plant's name for it, such as "rooms" or "rooms_2". By default, the table's name."""


class KnobAddress(SensorAddress):
    read_back: bool = False
    """Report the value that the actuator really has."""


SimulatorPlan = LinkPlan[SimulatorSettings, KnobAddress, SensorAddress]


class SimulatorLink(Link):
    def __init__(self, plan: SimulatorPlan, inbox: Inbox) -> None:
        self.plant = plant = _plant(plan)
        self._name, self._inbox = plan.name, inbox
        self._knobs = {knob.name: _places(plant.inputs, knob)[0] for knob in plan.knobs}
        self._sensors = [sensor.name for sensor in plan.sensors]
        self._outputs = np.array([_places(plant.outputs, sensor)[0] for sensor in plan.sensors], dtype=int)
        self.interval = plan.settings.interval or plant.interval
        self.polled = frozenset(self._sensors)
        self.read_back = frozenset(knob.name for knob in plan.knobs if knob.address.read_back)
        plant.noise.values *= plan.settings.noise
        for name, value in plan.settings.inputs.items():
            plant.inputs.values[plant.inputs.places(name)] = value
        self._apply({knob.name: knob.spec.start for knob in plan.knobs})

    def open(self) -> None:
        self.plant.start(self._inbox.clock.now())
        self._inbox.link_up(self._name)

    def write(self, values: Mapping[str, float]) -> None:
        self.plant.advance(self._inbox.clock.now())
        self._apply(values)
        if confirmed := {name: value for name, value in values.items() if name in self.read_back}:
            self._inbox.report(confirmed)

    def poll(self) -> None:
        self.plant.advance(self._inbox.clock.now())
        readings = dict(zip(self._sensors, self.plant.read()[self._outputs].tolist(), strict=True))
        for name in self.read_back:
            readings[name] = self.plant.inputs.values.item(self._knobs[name])
        self._inbox.report(readings)

    def close(self) -> None: ...

    def _apply(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.plant.inputs.values[self._knobs[name]] = value


def _size(plan: SimulatorPlan) -> int | None:
    sizes = plants.find(plan.settings.plant).sizes
    counted = max((knob.index + 1 for knob in plan.knobs if knob.index is not None), default=0)
    return plan.settings.size or (counted if counted in sizes else None)


def _plant(plan: SimulatorPlan) -> Plant:
    return plants.find(plan.settings.plant)(_size(plan), plan.settings.seed)


def _places(signals: Signals, channel: Channel[Any, Any]) -> range:
    """Exactly one place, unless the rig file is wrong."""
    name = channel.address.signal or channel.table
    if channel.index is not None and name in signals.spans:
        name = f"{name}_{channel.index + 1}"
    return signals.places(name)


def _check(plan: SimulatorPlan) -> Iterator[Mistake]:
    settings, key = plan.settings, f"links.{plan.name}"
    sizes = plants.find(settings.plant).sizes
    if settings.size and settings.size not in sizes:
        yield Mistake(f"{key}.size", settings.size, f"use {sizes[0]} to {sizes[-1]} for this plant")
        return
    plant = _plant(plan)
    for name, value in settings.inputs.items():
        count = len(plant.inputs.places(name))
        if not count or (isinstance(value, list) and len(value) != count):
            yield Mistake(f"{key}.inputs.{name}", value, f"the plant's inputs are {plant.inputs}")
    for group, channels, signals in (
        ("knobs", plan.knobs, plant.inputs),
        ("sensors", plan.sensors, plant.outputs),
    ):
        lost = {channel.table: channel for channel in channels if len(_places(signals, channel)) != 1}
        for table, channel in lost.items():
            remedy = f"name one of {signals}, or one member, as in {next(iter(signals.spans))}_1"
            yield Mistake(f"{group}.{table}.signal", channel.address.signal, remedy)


KIND = LinkKind(SimulatorSettings, KnobAddress, SensorAddress, SimulatorLink, _check)
