"""The user's own Python driver, run in a process of its own so that it can hang or crash in safety."""

from trimtab.configs.links import LinkKind
from trimtab.drivers.common.codecs.values import Scaling
from trimtab.drivers.python.link import PythonLink, PythonSensor, PythonSettings, check, lacking

KIND = LinkKind(PythonSettings, Scaling, PythonSensor, PythonLink, check, lacking)
