"""Links to devices. Each kind is a module that exposes `KIND`, and is imported only when a rig uses it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.configs.links import LinkKind

_KINDS = ("mqtt", "serial", "framed", "modbus", "python", "command", "human")


def kinds() -> list[str]:
    return list(_KINDS)


def find(kind: str) -> "LinkKind":
    if kind not in _KINDS:
        raise KeyError(kind)
    return import_module(f"{__name__}.{kind}").KIND
