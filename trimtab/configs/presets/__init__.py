"""Rig files to start from."""

from importlib.resources import files

from trimtab.controller.spelling import suggest
from trimtab.errors import BadInput

NAMES = ("heating", "speakers", "tclab", "radiators", "heating-curve", "pid", "subwoofers", "fibre")


def find(name: str) -> str:
    """The preset's name as it is spelled here."""
    spelled = name.strip().lower().replace("_", "-")
    if spelled not in NAMES:
        raise BadInput(f'There is no preset "{name}"; {suggest(spelled, NAMES)}')
    return spelled


def text(name: str) -> str:
    return (files(__name__) / f"{find(name)}.toml").read_text(encoding="utf-8")
