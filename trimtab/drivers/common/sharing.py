"""Vectors on devices that number their channels."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from trimtab.configs.links import Channel


def positions(
    channels: Sequence[Channel[Any, Any]], key: str, width: Callable[[Any], int] = lambda address: 1
) -> list[int]:
    """Each channel's number under `key`. Members of a vector with the same address count on from it."""
    earlier: Counter[object] = Counter()
    found = []
    for channel in channels:
        same = channel.table, channel.address
        found.append(getattr(channel.address, key) + earlier[same] * width(channel.address))
        earlier[same] += 1
    return found
