"""Dates and times as spreadsheets and loggers write them. Without a zone they are local."""

import math
import re
import warnings
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache

from dateutil import parser

UNDATED = math.nan
SPREADSHEET_EPOCH = datetime(1899, 12, 30)
SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2099
UNIX_SECONDS = (1e8, 1e11)
LONGEST = 80  # characters

_NUMBER = re.compile(r"\d+([.,]\d*)?(e\+?\d\d?)?", re.IGNORECASE)
_COMPACT_DATE = re.compile(r"(19|20)\d{6}(\d{6})?")
_SHORT_FIRST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?\d{2,4}")
_MINUTES = re.compile(r"(?<=\d):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")


class Times:
    """The file's plain cases settle its doubtful ones, so `survey` every cell before reading any."""

    def __init__(self, day_first: bool | None = None) -> None:
        self._given = day_first
        self._day_first: set[bool] = set()
        self._counts_up = False  # the column holds the time since the logger started

    def survey(self, cell: str) -> None:
        if _NUMBER.fullmatch(cell):
            number = float(cell.replace(",", "."))
            self._counts_up |= (
                number < UNIX_SECONDS[0] and not SPREADSHEET_DAYS[0] <= number < SPREADSHEET_DAYS[1]
            )
        elif match := _SHORT_FIRST.search(cell[:LONGEST]):
            first, second = int(match[1]), int(match[3])
            if max(first, second) > 12 or match[2] == ".":  # dots are for days first
                self._day_first.add(second <= 12)

    def read(self, cell: str) -> float:
        """Seconds since 1970, or `UNDATED` where the cell names no day. A `ValueError` names the cell."""
        try:
            return self._read(cell)
        except ValueError as error:
            raise ValueError(f"the time {cell[:LONGEST]!r} {error}") from None

    def _read(self, cell: str) -> float:
        if _NUMBER.fullmatch(cell) and not _COMPACT_DATE.fullmatch(cell):
            return self._from_number(float(cell.replace(",", ".")))
        with suppress(ValueError, OverflowError):
            return datetime.fromisoformat(cell).timestamp()
        if not cell:
            return UNDATED
        day_first = self._is_day_first(cell[:LONGEST])
        # The general parser is slow, so it sees each hour only once.
        clock = _MINUTES.search(cell)
        hour = _parsed(_MINUTES.sub(":00", cell, count=1), day_first)
        if clock is None:
            return hour
        return hour + 60 * int(clock[1]) + float((clock[2] or "0").replace(",", "."))

    def _from_number(self, number: float) -> float:
        if self._counts_up:
            return UNDATED
        if number < UNIX_SECONDS[0]:
            return float(round((SPREADSHEET_EPOCH + timedelta(days=number)).timestamp()))
        for per_second in 1, 1e3, 1e6, 1e9:
            if number / per_second < UNIX_SECONDS[1]:
                return number / per_second
        raise ValueError("is too large for a time")

    def _is_day_first(self, cell: str) -> bool:
        match = _SHORT_FIRST.search(cell)
        if not match or int(match[1]) == int(match[3]):
            return False
        orders = self._day_first if self._given is None else {self._given}
        if len(orders) != 1:
            raise ValueError(
                "may begin with the day or the month; say which with --day-first or --month-first"
            )
        (day_first,) = orders
        if int(match[3 if day_first else 1]) > 12:
            raise ValueError("has no such month")
        return day_first


@lru_cache(maxsize=64)
def _parsed(text: str, day_first: bool) -> float:
    no_day = datetime(4, 1, 1)
    with suppress(ValueError, ArithmeticError, parser.UnknownTimezoneWarning), warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        if len(text) <= LONGEST:
            moment = parser.parse(text, default=no_day, dayfirst=day_first)
            return UNDATED if moment.year == no_day.year else moment.timestamp()
    raise ValueError("is not a time; write it like 2025-01-31 14:30, or 2025-01-31T14:30+01:00")
