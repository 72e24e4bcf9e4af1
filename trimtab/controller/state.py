"""Learned state as plain JSON, exact to the bit."""

import base64
import math
from typing import Any, ClassVar

import numpy as np


class Stateful:
    """Saves and restores the attributes named in `STATE`.

    They may hold numbers, text, None, arrays, random generators, lists and string-keyed dicts of those,
    and other `Stateful` parts. Parts and generators are restored in place, so `__init__` must build them.
    """

    STATE: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Any]:
        return {name: encode(getattr(self, name)) for name in self.STATE}

    def restore(self, state: dict[str, Any]) -> None:
        for name in self.STATE:
            setattr(self, name, decode(state[name], getattr(self, name, None)))


def encode(value: Any) -> Any:
    match value:
        case Stateful():
            return value.state()
        case np.ndarray():
            data = base64.b64encode(value.tobytes()).decode()
            return {"$array": data, "dtype": value.dtype.str, "shape": list(value.shape)}
        case np.generic():
            return encode(value.item())
        case np.random.Generator():
            bits = dict(value.bit_generator.state)
            # Other programs read JSON numbers as doubles, which would round these 128-bit integers.
            return {"$random": bits | {"state": {key: str(n) for key, n in bits["state"].items()}}}
        case float() if not math.isfinite(value):
            return {"$float": repr(value)}
        case list() | tuple():
            return [encode(item) for item in value]
        case dict():
            return {key: encode(item) for key, item in value.items()}
    return value


def decode(saved: Any, current: Any = None) -> Any:
    if isinstance(current, Stateful):
        current.restore(saved)
        return current
    match saved:
        case {"$array": data, "dtype": dtype, "shape": shape}:
            return np.frombuffer(base64.b64decode(data), dtype).reshape(shape).copy()
        case {"$random": bits}:
            current.bit_generator.state = bits | {"state": {key: int(n) for key, n in bits["state"].items()}}
            return current
        case {"$float": text}:
            return float(text)
        case list():
            parts = (
                current if isinstance(current, list) and len(current) == len(saved) else [None] * len(saved)
            )
            return [decode(item, part) for item, part in zip(saved, parts, strict=True)]
        case dict():
            return {key: decode(item) for key, item in saved.items()}
    return saved
