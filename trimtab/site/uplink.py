"""An agent's line to its coordinator: which orders count, and how long its lease has left."""

import math
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from trimtab.configs.rig import Rig
from trimtab.drivers.mqtt.connection import Connection, Message, Will
from trimtab.errors import BadInput, TrimtabError
from trimtab.site import likeness
from trimtab.site.messages import Order, Report, beat, decode, orders_topic, reports_topic

WAITING_ORDERS = 64
SILENT_BEATS = 3  # of one coordinator, before another is obeyed


class Uplink:
    def __init__(self, rig: Rig, name: str, wake: Callable[[], None]) -> None:
        assert rig.supervision
        self._name, self._wake, self._lease = name, wake, rig.agents[name].lease
        self._boot, self._topic = secrets.token_hex(6), reports_topic(rig.name, name)
        self._tables = likeness.tables(rig)
        self._digest = likeness.digest(self._tables)
        self._orders = deque[Order](maxlen=WAITING_ORDERS)
        self._last: Order | None = None
        self._heard_at = self._sent_at = -math.inf
        self._lease_ends = time.monotonic() + self._lease
        self.refusal: TrimtabError | None = None
        will = Will(self._topic, Report(boot=self._boot, gone=True).encode(), retain=False)
        settings = rig.links[rig.supervision.link].settings
        self.connection = Connection(settings, f"agent-{name}", will=will, on_up=self._report_now)
        self.connection.subscribe(orders_topic(rig.name, name), self._hear)

    @property
    def expired(self) -> bool:
        return time.monotonic() > self._lease_ends

    @property
    def quiet_for(self) -> float:
        return time.monotonic() - self._sent_at

    @property
    def beat_is_due(self) -> bool:
        return self.quiet_for >= beat(self._lease)

    def renew(self) -> None:
        self._lease_ends = time.monotonic() + self._lease

    def orders(self) -> Iterator[Order]:
        """Each is newer than all before it, and younger than the lease."""
        for _ in range(len(self._orders)):
            order = self._orders.popleft()
            if not self._counts(order):
                continue
            self._last, self._heard_at = order, time.monotonic()
            if order.tables is not None:
                self.refusal = BadInput(
                    f"the rig files differ: {likeness.difference(self._tables, order.tables)}"
                )
            elif order.twin:
                self.refusal = TrimtabError(f"another process is already running as agent {self._name}")
            elif order.fallbacks is None:
                self._report_now()
                yield order
            else:
                self._lease_ends = max(self._lease_ends, order.echo + self._lease)
                yield order

    def send(self, report: dict[str, Any]) -> None:
        self._sent_at = time.monotonic()
        heard: dict[str, Any] = {"run": self._last.run, "echo": self._last.stamp} if self._last else {}
        message = Report(boot=self._boot, stamp=self._sent_at, digest=self._digest, **heard, **report)
        self.connection.publish(self._topic, message.encode())

    def _counts(self, order: Order) -> bool:
        now, last = time.monotonic(), self._last
        if order.boot != self._boot or not now - self._lease < order.echo <= now:
            return False
        if not last:
            return True
        if order.run == last.run:
            return order.stamp > last.stamp
        free = last.duty.parked or now > self._heard_at + SILENT_BEATS * beat(self._lease)
        return free and order.echo > self._heard_at

    def _report_now(self) -> None:
        self._sent_at = -math.inf
        self._wake()

    def _hear(self, message: Message) -> None:
        if order := decode(Order, message):
            self._orders.append(order)
            self._wake()
