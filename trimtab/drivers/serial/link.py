"""Knobs and sensors on a device that speaks lines of text."""

import itertools
import re
import time
from collections import defaultdict

from trimtab.controller.inbox import Inbox
from trimtab.drivers.codecs import templates
from trimtab.drivers.codecs.records import Extractor, Wanted
from trimtab.drivers.codecs.values import shown
from trimtab.drivers.port import Port
from trimtab.drivers.serial.addresses import SerialPlan
from trimtab.drivers.serial.dialogue import Dialogue, NoAnswer, Query
from trimtab.drivers.serial.restarts import Restarts
from trimtab.drivers.threaded import IDLE, ThreadedLink

GRACE = 0.25  # the longest that a safe value waits for an answer to something else
BOOT_TIME = 2.0  # an Arduino is deaf for about this long after its port is opened
PATIENCE = 3.5  # until a device that has not proved itself is reported
RESEND_EVERY = 1.0
MOST_IGNORED = 3  # settings in a row without an answer, until the knobs count as unreachable
_ONLY_NUMBERS = re.compile(r"[-+\d.,;\s]+")


class SerialLink(ThreadedLink):
    """A silent device stays connected, since it may still obey a safe value."""

    def __init__(self, plan: SerialPlan, inbox: Inbox) -> None:
        super().__init__(plan, inbox)
        settings = self._settings = plan.settings
        members = templates.vectors(plan.knobs)
        lines = {
            knob.name: templates.parse(knob.address.send, knob, members, knob.address.separator)
            for knob in plan.knobs
        }
        kinds = {knob.name: (knob.table, knob.address.reply) for knob in plan.knobs}
        first = {lines[name]: kind for name, kind in reversed(kinds.items())}
        self._composer = templates.Composer(plan.knobs, {n: (first[line], line) for n, line in lines.items()})

        wanted: dict[str | None, list[Wanted]] = defaultdict(list)
        for sensor in plan.sensors:
            wanted[sensor.address.query].append(Wanted.sensor(sensor))
        read_back = [knob for knob in plan.knobs if knob.address.read or knob.address.read_key]
        for knob in read_back:
            wanted[knob.address.read].append(Wanted.read_back(knob, knob.address.read_key))
        self._stream = Extractor(wanted.pop(None, []))
        self._queries = [Query(text, Extractor(group)) for text, group in wanted.items() if text]
        self._identify = (
            [Query(settings.identify, Extractor([]), settings.expect)] if settings.identify else []
        )
        self._probes = itertools.cycle(self._identify or self._queries)
        self._restarts = Restarts(settings.banner)
        self._port: Port | None = None
        self._trial = 0

        self.interval = settings.interval if self._queries else None
        self.polled = frozenset(sensor.name for sensor in plan.sensors if sensor.address.query)
        self.read_back = frozenset(knob.name for knob in read_back)

    def measure(self, trial: int) -> None:
        self._trial = trial
        self.poll()

    def connect(self) -> None:
        self._greeting = True
        self._streams = self._rebooted = self._unconfirmed = False
        self._last_stray: str | None = None
        self._answers_settings: bool | None = None
        self._ignored, self._sent_at = 0, 0.0
        self._port = Port(self._settings, self.doorbell)
        queries = self._identify + self._queries
        self._dialogue = Dialogue(
            self._port, self._settings, queries, self._streamed, self._stray, lambda: self.held_up(GRACE)
        )
        began = time.monotonic()
        # The port stays open meanwhile: opening it again would reset a board that is slow to start.
        while not self.closing and (problem := self._unproven(time.monotonic() - began)) is not None:
            if time.monotonic() - began > PATIENCE:
                self.announce_down(
                    f"{self._port.path} gets no setpoint until it proves to be the right device: {problem}."
                    " Check `port`, `baud` and `line_end`"
                )
        self._greeting = False

    def _unproven(self, elapsed: float) -> str | None:
        if self._settings.verify and not self._dialogue.in_step:
            try:
                self._dialogue.find_step(next(self._probes))
            except NoAnswer as error:
                return str(error)
            return None
        self._dialogue.listen(IDLE)
        if self._streams:
            return None
        if elapsed > BOOT_TIME:
            self._set_up()
        if self._settings.verify and self._stream.names:
            line = self._last_stray
            problems = self._stream.extract(line).problems.values() if line else ()
            return next(iter(problems), f"no reading in {shown(line)}" if line else "it has sent nothing")
        return None if self._last_stray or elapsed > BOOT_TIME else "it is starting"

    def _set_up(self) -> None:
        for line in self._settings.setup:
            self._dialogue.say(line)

    def send(self, values: dict[str, float]) -> None:
        self._sent_at = time.monotonic()
        confirmed, could_tell = True, self._dialogue.in_step
        for (table, reply), line in self._composer.compose(values):
            expected = self._answers_settings if reply is None else reply
            acknowledged = self._dialogue.tell(line, expected, table)
            if expected is None and self._dialogue.in_step and not self.held_up(GRACE):
                self._answers_settings = acknowledged
            if reply and not acknowledged:
                confirmed, self._last_ignored = False, line
        self._note_answers(confirmed, could_tell, whole=len(values) == len(self._composer.latest))

    def _note_answers(self, confirmed: bool, could_tell: bool, whole: bool) -> None:
        knobs = list(self._composer.latest)
        if not confirmed:
            self._unconfirmed = True
            if could_tell and not self.held_up(GRACE):
                self._ignored += 1
                if self._ignored == MOST_IGNORED:
                    self.inbox.absent(
                        knobs, f"no answer to {shown(self._last_ignored)}: check `send` and `reply`"
                    )
        elif whole and self._unconfirmed:
            if self._ignored >= MOST_IGNORED:
                self.inbox.alive(knobs)
            self._unconfirmed, self._ignored = False, 0

    def read(self) -> None:
        for query in self._queries:
            self.flush()
            if not self._caught_up():
                return None
            asked_at, used_to_answer = self.inbox.clock.now(), query.answered
            try:
                values, problems = self._dialogue.ask(query)
            except NoAnswer as error:
                if self.held_up(GRACE):
                    return self.poll()
                values, problems = {}, dict.fromkeys(query.extractor.names, str(error))
                if used_to_answer:
                    self._suspect("a lost answer")
            for name in query.extractor.names:
                if name not in values:
                    self.inbox.unreadable(
                        name, problems.get(name, f"its `key` is not in the answer to {query.text}")
                    )
            if values and not self._rebooted:
                self.inbox.report(values, asked_at)

    def idle(self) -> None:
        if self._rebooted or (self._unconfirmed and time.monotonic() > self._sent_at + RESEND_EVERY):
            self._caught_up()
        self._dialogue.listen(IDLE)

    def _caught_up(self) -> bool:
        """Gets back in step, and sees to it that the device has its settings before it is read again."""
        if not self._dialogue.in_step and not self._find_step():
            return False
        if self._unconfirmed and self._ignored == 1:
            self._suspect("a lost setting")
        if self._rebooted:
            self._rebooted = False
            if not (self._identify or self._queries):
                self._set_up()
            self.announce_up()
        if self._unconfirmed and (
            self._ignored < MOST_IGNORED or time.monotonic() > self._sent_at + RESEND_EVERY
        ):
            self.send(dict(self._composer.latest))
        return self._dialogue.in_step or self._find_step()

    def _find_step(self) -> bool:
        working = (query for query in self._queries if query.answered)
        probe = next(self._probes) if self._identify else next(working, None) or next(self._probes)
        try:
            self._dialogue.find_step(probe)
        except NoAnswer as error:
            if not self.held_up(GRACE):
                probe.answered, self._rebooted = False, True
                for name in self.polled:
                    self.inbox.unreadable(name, str(error))
        return self._dialogue.in_step

    def _suspect(self, sign: str) -> None:
        self._restarts.progress(self._trial)
        if self._restarts.believes(sign):
            self._rebooted = True
        else:
            self._unconfirmed = True

    def _streamed(self, line: str) -> bool:
        if not self._stream.names:
            return False
        values, problems = self._stream.extract(line)
        if values:
            # The first line may have lost its beginning, and still look like a number.
            if self._streams and not (self._greeting or self._rebooted):
                self.inbox.report(values)
            self._streams = True
        if values or (not self._queries and _ONLY_NUMBERS.fullmatch(line)):
            for name, problem in problems.items():
                self.inbox.unreadable(name, problem)
        return bool(values)

    def _stray(self, line: str) -> None:
        self._last_stray = line
        if self._greeting:
            self._restarts.greeted(line)
            return
        self._restarts.progress(self._trial)
        if self._restarts.is_banner(line):
            self._rebooted = True

    def disconnect(self) -> None:
        port, self._port = self._port, None
        if port:
            port.close()
