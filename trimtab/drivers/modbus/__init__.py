"""Modbus devices, over TCP or a serial line (RTU)."""

from trimtab.configs.links import LinkKind
from trimtab.drivers.modbus.addresses import ModbusKnob, ModbusSensor, ModbusSettings, check, lacking
from trimtab.drivers.modbus.link import ModbusLink

KIND = LinkKind(ModbusSettings, ModbusKnob, ModbusSensor, ModbusLink, check, lacking)
