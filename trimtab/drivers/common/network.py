"""Where a device is on the network, and how soon to try it again."""

import time
from typing import Annotated

from pydantic import AfterValidator

FIRST_RETRY, LAST_RETRY = 0.1, 2.0
STEADY = 10.0  # a connection that has lasted this long was no false start


def _bare_host(host: str) -> str:
    # An IPv6 address has at least two colons.
    if host.split() != [host] or "/" in host or host.count(":") == 1:
        raise ValueError('write only a name or an address, such as "192.168.1.40"; a port goes in `port`')
    return host


Host = Annotated[str, AfterValidator(_bare_host)]


class Backoff:
    """The pause before each new attempt to connect. It doubles while attempts fail quickly."""

    def __init__(self) -> None:
        self._delay, self._attempted_at = FIRST_RETRY, time.monotonic()

    def next_delay(self) -> float:
        now = time.monotonic()
        self._delay = FIRST_RETRY if now - self._attempted_at > STEADY else min(2 * self._delay, LAST_RETRY)
        self._attempted_at = now + self._delay
        return self._delay
