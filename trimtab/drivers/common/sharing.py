"""Vectors on devices that number their channels."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from trimtab.configs.links import Channel


def positions(
    channels: Sequence[Channel[Any, Any]], key: str, width: Callable[[Any], int] = lambda address: 1
) -> list[int]:
    """Each channel's number under `key`. Members of a vector that share a spot count on from it."""
    taken: Counter[object] = Counter()
    found = []
    for channel in channels:
        spot = channel.table, *channel.address.spots()
        found.append(getattr(channel.address, key) + taken[spot])
        taken[spot] += width(channel.address)
    return found
