"""Links to devices. Each kind is a module that exposes `KIND`, and is imported only when a rig uses it."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trimtab.configs.links import LinkKind


def kinds() -> list[str]:
    return [module.name for module in iter_modules(__path__) if module.name != "common"]


def find(kind: str) -> "LinkKind":
    return import_module(f"{__name__}.{kind}").KIND
