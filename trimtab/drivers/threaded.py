"""The thread behind every link whose device has to be waited for."""

import logging
import math
import select
import socket
import threading
import time
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from trimtab.configs.links import LinkPlan
from trimtab.controller.inbox import Inbox
from trimtab.controller.ports import Link
from trimtab.drivers.setpoints import finite

log = logging.getLogger(__name__)

FIRST_RETRY, LAST_RETRY = 0.1, 2.0
STEADY = 10.0  # a connection that has lasted this long was no false start
IDLE = 0.25  # the longest that `idle` should wait
CLOSE_TIMEOUT = 5.0


class LinkError(Exception):
    """The connection is of no further use. The text names the cause and the remedy."""


class Doorbell:
    """Ends a wait from another thread, even a wait for a device's bytes."""

    def __init__(self) -> None:
        self._button, self._bell = socket.socketpair()
        self._button.setblocking(False)

    def ring(self) -> None:
        with suppress(OSError):  # it is ringing already, or has been taken down
            self._button.send(b"!")

    def wait(self, seconds: float, *files: int) -> list[int]:
        """Returns those of the files that can be read."""
        ready = select.select([self._bell.fileno(), *files], [], [], max(seconds, 0))[0]
        if self._bell.fileno() in ready:
            self._bell.recv(4096)
        return [file for file in files if file in ready]

    def close(self) -> None:
        self._button.close()
        self._bell.close()


class ThreadedLink(Link):
    """Connects, serves writes before polls, and starts over whenever a step raises `LinkError`.

    Subclasses fill in the steps, which all run on the link's own thread.
    """

    def __init__(self, plan: LinkPlan[Any, Any, Any], inbox: Inbox) -> None:
        self.name, self.inbox = plan.name, inbox
        self.closing = False
        self._safe = {knob.name: knob.spec.safe for knob in plan.knobs}
        self._lock = threading.Lock()
        self._waiting: dict[str, float] = {}
        self._urgent_since = math.inf
        self._up = self._sending = self._poll_wanted = False
        self._problem: str | None = None
        self._thread = threading.Thread(target=self._run, name=f"link {plan.name}", daemon=True)

    @abstractmethod
    def connect(self) -> None:
        """Returns once the right device is ready. Moves no knob."""

    @abstractmethod
    def send(self, values: dict[str, float]) -> None: ...

    @abstractmethod
    def read(self) -> None:
        """Reports fresh readings. If that takes several requests, calls `flush` between them."""

    def idle(self) -> None:
        self.doorbell.wait(IDLE)

    def finish(self) -> None:
        """The last word on a healthy connection, when the link is closed."""

    @abstractmethod
    def disconnect(self) -> None:
        """Follows every `connect`, even one that failed."""

    def open(self) -> None:
        self.doorbell = Doorbell()
        self._thread.start()

    def write(self, values: Mapping[str, float]) -> None:
        values = finite(values)
        with self._lock:
            if not self._up:
                return
            for name in values:
                self._waiting.pop(name, None)
            self._waiting.update(values)
            if any(value == self._safe[name] for name, value in values.items()):
                self._urgent_since = min(self._urgent_since, time.monotonic())
        self.doorbell.ring()

    @property
    def busy(self) -> bool:
        with self._lock:
            return bool(self._waiting) or self._sending

    def poll(self) -> None:
        if self._up and not self._poll_wanted:
            self._poll_wanted = True
            self.doorbell.ring()

    def close(self) -> None:
        if self._thread.is_alive():
            self.closing = True
            self._urgent_since = min(self._urgent_since, time.monotonic())
            self.doorbell.ring()
            self._thread.join(CLOSE_TIMEOUT)

    def held_up(self, grace: float) -> bool:
        """Whether a safe value, or the end of the run, has waited this long for the step under way."""
        return time.monotonic() - self._urgent_since > grace

    def flush(self) -> None:
        while self._waiting:
            with self._lock:
                values, self._waiting, self._sending = self._waiting, {}, True
                self._urgent_since = math.inf
            try:
                self.send(values)
            finally:
                self._sending = False
                self.inbox.wake()
        if self.closing:
            self._urgent_since = min(self._urgent_since, time.monotonic())

    def announce_up(self) -> None:
        """Also for a device that has rebooted: the loop then sends every knob again."""
        self._up, self._problem = True, None
        self.inbox.link_up(self.name)

    def announce_down(self, problem: str) -> None:
        with self._lock:
            self._up = False
            self._waiting.clear()
            self._urgent_since = -math.inf if self.closing else math.inf
        if problem != self._problem and not self.closing:
            self._problem = problem
            self.inbox.link_down(self.name, problem)

    def _run(self) -> None:
        delay = FIRST_RETRY
        while not self.closing:
            began = time.monotonic()
            try:
                self._serve()
            except LinkError as error:
                self.announce_down(str(error))
            except Exception as error:
                log.exception("link %s failed", self.name)
                self.announce_down(f"unexpected error: {error!r}")
            with suppress(Exception):  # a device that is gone may fail even to close
                self.disconnect()
            delay = FIRST_RETRY if time.monotonic() - began > STEADY else min(2 * delay, LAST_RETRY)
            retry_at = time.monotonic() + delay
            while not self.closing and time.monotonic() < retry_at:
                self.doorbell.wait(retry_at - time.monotonic())
        self.doorbell.close()

    def _serve(self) -> None:
        self.connect()
        if self.closing:
            return
        self.announce_up()
        while not self.closing:
            if self._waiting:
                self.flush()
            elif self._poll_wanted:
                self._poll_wanted = False
                self.read()
            else:
                self.idle()
        self.flush()
        self.finish()
