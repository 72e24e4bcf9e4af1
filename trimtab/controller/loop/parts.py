"""What the pieces of the loop share."""

from dataclasses import dataclass

from trimtab.controller.goal import Goal
from trimtab.controller.inbox import Inbox
from trimtab.controller.loop.recorder import Recorder
from trimtab.controller.plan import Plan
from trimtab.controller.ports import Clock, Link
from trimtab.controller.records import Memo, Past


@dataclass(frozen=True)
class RunParts:
    plan: Plan
    goal: Goal
    links: dict[str, Link]
    inbox: Inbox
    recorder: Recorder
    past: Past

    @property
    def clock(self) -> Clock:
        return self.inbox.clock

    @property
    def memo(self) -> Memo:
        """The last run's, which this run goes on changing."""
        return self.past.memo
