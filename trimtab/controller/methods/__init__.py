"""One method a file or package, named as users name it. Each exposes its class as `METHOD`."""

import pkgutil
from collections.abc import Callable
from importlib import import_module

from trimtab.controller.method import Method


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def find(name: str) -> Callable[..., Method]:
    if name not in names():
        raise ValueError(f"method must be one of {', '.join(names())}, not {name!r}")
    return import_module(f"{__name__}.{name}").METHOD
