"""The default method: model the sensors, score candidates on the model, apply the best."""

from trimtab.controller.methods.auto.engine import Auto

METHOD = Auto
