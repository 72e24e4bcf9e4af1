"""Tells the signs of a reboot from a device's everyday habits."""

import re
from collections import Counter

HABIT = 3  # a sign that has spoiled this many trials running is how the device behaves
MOST_REMEMBERED = 200
_BOOT_WORDS = re.compile(r"boot|re?se?t\b|ready|start|init|setup|firmware|version|\bv\d|hello|welcome", re.I)


def shape(line: str) -> str:
    """What stays the same when a device prints the same message with other numbers."""
    return re.sub(r"[-+]?\d[\d.,]*", "0", line[:200])


class Restarts:
    """Plain text has no proof of a reboot, and a trial on a board that has zeroed its outputs is wrong.

    So a banner or a lost answer is believed, at the price of one trial, until it turns out to be a habit.
    """

    def __init__(self, banner: str | None) -> None:
        self._banner = banner
        self._greetings: set[str] = set()
        self._strikes: Counter[str] = Counter()
        self._recent: set[str] = set()
        self._trials = 0

    def greeted(self, line: str) -> None:
        """A line from while the port was being opened, which resets many boards."""
        if len(self._greetings) < MOST_REMEMBERED:
            self._greetings.add(shape(line))

    def is_banner(self, line: str) -> bool:
        if self._banner:
            return self._banner in line
        return bool(shape(line) in self._greetings or _BOOT_WORDS.search(line)) and self.believes(shape(line))

    def believes(self, sign: str) -> bool:
        if sign not in self._strikes and len(self._strikes) >= MOST_REMEMBERED:
            return False
        self._recent.add(sign)
        self._strikes[sign] += 1
        return self._strikes[sign] <= HABIT

    def progress(self, trial: int) -> None:
        """A sign that has stayed away for a whole trial is believed afresh, unless it is a known habit."""
        if trial != self._trials:
            for sign, strikes in list(self._strikes.items()):
                if sign not in self._recent and strikes <= HABIT:
                    del self._strikes[sign]
            self._trials, self._recent = trial, set()
