"""MQTT: a broker connection for anyone to use, and the link to devices on it."""

from trimtab.configs.links import LinkKind
from trimtab.drivers.mqtt.addresses import MqttKnob, MqttSensor, check
from trimtab.drivers.mqtt.broker import BrokerSettings
from trimtab.drivers.mqtt.link import MqttLink

KIND = LinkKind(BrokerSettings, MqttKnob, MqttSensor, MqttLink, check)
