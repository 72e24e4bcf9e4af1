"""`trimtab safe`: sends the safe values, with or without a run, and with or without a working journal."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trimtab.cli.options import RigArgument, StateOption, state_folder
from trimtab.errors import TrimtabError

if TYPE_CHECKING:
    from trimtab.configs.rig import Rig
    from trimtab.controller.ports import Store
    from trimtab.controller.records import Batch, Past


def safe(
    rig: RigArgument,
    state: StateOption = None,
    after_crash: Annotated[
        bool, typer.Option("--after-crash", help="For systemd: do nothing if the service ended well.")
    ] = False,
) -> None:
    """Go to the safe values at once, and end any run."""
    from trimtab.cli.wiring import is_simulated, load
    from trimtab.supervision.local import NoRun, request

    if after_crash and os.environ.get("SERVICE_RESULT") == "success":
        return
    folder = state_folder(rig, state)
    try:
        request(folder, json.dumps({"command": "safe"}).encode())
        print("safe: accepted")
    except NoRun:
        loaded = load(rig)
        if loaded.agents and not is_simulated(loaded):
            from trimtab.cli.site import order_safe

            order_safe(loaded)
        else:
            _send_safe_values(loaded, folder)
        print("The knobs are at their safe values.")


class _NoJournal:
    def save(self, batch: "Batch") -> int:
        return 0

    def mark(self, mark: str, present: bool) -> None: ...


def _send_safe_values(rig: "Rig", folder: Path) -> None:
    from trimtab.cli.wiring import build_links
    from trimtab.controller.inbox import Inbox
    from trimtab.controller.loop.equipment import CONNECT_TIME, Equipment
    from trimtab.controller.loop.loop import LAST_COMMIT
    from trimtab.controller.loop.recorder import Recorder
    from trimtab.drivers.common.clock import RealClock
    from trimtab.drivers.common.worker import ThreadWorker
    from trimtab.journal.lock import exclusive

    with ExitStack() as stack:
        stack.enter_context(exclusive(rig.path))
        store, past = _open_journal(rig, folder, stack)
        clock = RealClock(past.uptime)
        inbox, recorder = Inbox(clock), Recorder(store, lambda: ThreadWorker(clock.wake), clock)
        links = build_links(rig, inbox)
        equipment = Equipment(rig.plan, rig.goal, links, inbox, recorder, past.intent)
        for link in links.values():
            stack.callback(link.close)
            link.open()
        recorder.notice("command", "safe, with no run up")
        equipment.actuators.make_safe(clock.now())
        deadline = clock.now() + CONNECT_TIME
        while (wait := equipment.actuators.unsettled(clock.now())) and clock.now() < deadline:
            clock.wait(deadline)
            equipment.listen(clock.now())
        recorder.hurry(clock.now(), LAST_COMMIT)
    if wait:
        raise TrimtabError(f"Not every knob is known to be safe; still {wait.reason}")


def _open_journal(rig: "Rig", folder: Path, stack: ExitStack) -> tuple["Store", "Past"]:
    """The journal must learn of the safe values, or the next run would send the older setting first."""
    from trimtab.controller.records import Past
    from trimtab.journal.lock import InUse
    from trimtab.journal.resume import History
    from trimtab.journal.store import Journal

    try:
        journal = stack.enter_context(Journal(folder))
        history = History(journal.reader, rig.plan, rig.goal)
        past = history.past()
        journal.use(history.layout)
    except InUse:
        raise
    except Exception as error:  # whatever is wrong with the journal, the knobs come first
        print(f"Going on without the journal: {error}", file=sys.stderr)
        return _NoJournal(), Past()
    return journal, past


COMMANDS = (safe,)
