"""The former names of `rig_tuner`."""

from trimtab.controller.loop.rig_tuner import Advice
from trimtab.controller.loop.rig_tuner import RigTuner as Adviser

__all__ = ["Advice", "Adviser"]
