"""The last steps of a run, which leave the knobs at a known setting."""

import math

from trimtab.controller.aims import Aims
from trimtab.controller.arrays import Array
from trimtab.controller.counsel import Counsel
from trimtab.controller.equipment import CONNECT_TIME, Equipment, listed
from trimtab.controller.events import State
from trimtab.controller.guard import Wait

LAST_THOUGHT = 5.0  # how long an operator who stops a run is kept waiting for the method


class Ending:
    """`done` turns true once the knobs have arrived, or cannot."""

    def __init__(
        self,
        reason: str,
        at_end: str,
        asked: bool,
        equipment: Equipment,
        counsel: Counsel,
        aims: Aims,
        now: float,
    ) -> None:
        self._reason, self._at_end, self._asked = reason, at_end, asked
        self._equipment, self._actuators, self._counsel, self._aims = (
            equipment,
            equipment.actuators,
            counsel,
            aims,
        )
        self._think_until = now + LAST_THOUGHT if asked else math.inf
        self._give_up_at = math.inf
        self._setting: Array | None = None
        self.done = False

    def ramp(self, now: float) -> tuple[State, Wait]:
        if self._asked and not self._actuators.live and self._equipment.down():
            return self._finish("stopped", f"{self._reason}, before any knob was written")
        wait = self._equipment.start_up(now) or self._choose(now) or self._move(now)
        if not wait:
            better = (
                ", which did better than the tuned one"
                if self._aims.fell_back and self._name == "start"
                else ""
            )
            return self._finish(
                "stopped", f"{self._reason}; the knobs are at the {self._name} setting{better}"
            )
        away = self._actuators.unreachable if self._actuators.live else None
        self._give_up_at = min(self._give_up_at, now + CONNECT_TIME) if away else math.inf
        if now >= self._give_up_at:
            self._actuators.make_safe(now)
            return self._finish(
                "faulted", f"{self._reason}, but the {self._name} setting was not applied: {away}"
            )
        return "holding", Wait(
            min(wait.until, self._give_up_at), f"{self._reason}; going to the {self._name} setting"
        )

    def deliver_safe_values(self, state: State, reason: str, now: float) -> tuple[State, Wait]:
        """They have been sent. This gives the devices a while to take them, and the tuner to be saved."""
        self._give_up_at = min(self._give_up_at, now + (LAST_THOUGHT if self._asked else CONNECT_TIME))
        thinking = not (self._counsel.current or self._counsel.fault)
        if (self._actuators.unsettled(now) or thinking) and now < self._give_up_at:
            return state, Wait(min(self._give_up_at, now + 1), reason)
        if away := listed(self._actuators.knobs_away()):
            return self._finish("faulted", f"{reason}. The safe values did not reach {away}")
        return self._finish(state, reason)

    @property
    def _name(self) -> str:
        return self._aims.resolve(self._at_end)

    def _choose(self, now: float) -> Wait | None:
        self._counsel.catch_up(now)
        if self._setting is None:
            if (not self._counsel.current and now < self._think_until) or self._counsel.fault:
                return Wait(now if self._counsel.fault else self._think_until, "thinking")
            self._setting = self._aims.setting(self._name)
        return None

    def _move(self, now: float) -> Wait | None:
        assert self._setting is not None
        if self._name == "safe" and self._actuators.is_safe:
            return self._actuators.unsettled(now)
        wait = self._actuators.steer(self._setting, now)
        # Neither wear limits nor a dead band may keep a knob from its safe value.
        if self._name == "safe" and (
            wait.for_wear if wait else (self._equipment.guard.applied != self._setting).any()
        ):
            self._actuators.make_safe(now)
            return self._actuators.unsettled(now)
        return wait

    def _finish(self, state: State, reason: str) -> tuple[State, Wait]:
        self.done = True
        return state, Wait(math.inf, reason)
