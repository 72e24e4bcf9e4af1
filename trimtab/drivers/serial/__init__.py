"""Sketches and instruments that speak lines of text on a serial port."""

from trimtab.configs.links import LinkKind
from trimtab.drivers.serial.addresses import SerialKnob, SerialSensor, SerialSettings, check
from trimtab.drivers.serial.link import SerialLink

KIND = LinkKind(SerialSettings, SerialKnob, SerialSensor, SerialLink, check)
