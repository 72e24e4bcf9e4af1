"""Numbers as spreadsheets and loggers write them."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

NO_VALUE = (
    "", "-", "--", "–", "—", "?", "nan", "na", "n/a", "#n/a", "#div/0!",
    "inf", "-inf", "+inf", "infinity", "-infinity", "null", "none", "unknown", "unavailable",
)  # fmt: skip
SWITCHES = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}
OTHER_MARK = {".": ",", ",": "."}
USUAL_MARK = {",": ".", ";": ",", "\t": ".", "|": "."}  # by the file's delimiter

_WITH_UNIT = re.compile(r"([-+]?[\d.,' ]{0,40}\d\.?(?:e[-+]?\d+)?)\s*(.*)", re.DOTALL)
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1.234: a fraction, or over a thousand
_WITH_MARK = {
    mark: re.compile(rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(\2\d{{3}})*)([{mark}]\d*)?(e[-+]?\d+)?")
    for mark, other in OTHER_MARK.items()
}


@dataclass(frozen=True)
class Column:
    name: str
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    words: Mapping[str, float] = field(default_factory=dict)  # the rig file's `values`
    tolerance: float = 0.0  # a knob's read-back may lie this far outside the range

    @property
    def accepted(self) -> tuple[float, float]:
        return self.low - self.tolerance, self.high + self.tolerance

    @cached_property
    def meanings(self) -> dict[str, float]:
        """Of a cell that holds no number. NaN if it says that it has no value."""
        own = {_plain(word): number for word, number in self.words.items()}
        return dict.fromkeys(NO_VALUE, math.nan) | SWITCHES | own


def same_unit(written: str, declared: str) -> bool:
    """So "°C", "deg C" and "Celsius" agree."""
    first, second = (
        re.sub(r"deg(rees?)?|elsius|ahrenheit|[^\w%]", "", _plain(unit)) for unit in (written, declared)
    )
    return first == second


class Numbers:
    """The file's plain cases settle its doubtful ones, so `survey` every row before reading any."""

    def __init__(self, columns: Sequence[Column], delimiter: str, decimal: str | None = None) -> None:
        self._columns, self._delimiter, self._given = columns, delimiter, decimal
        self._marks: set[str] = set()  # the decimal marks that the file is known to use

    def survey(self, cells: Sequence[str]) -> None:
        text = "".join(cells)
        if all(mark in self._marks or mark not in text for mark in OTHER_MARK):
            return
        for cell, column in zip(cells, self._columns, strict=True):
            if match := _WITH_UNIT.fullmatch(_plain(cell)):
                meanings = _by_mark(match[1])
                if _EITHER_WAY.fullmatch(match[1]):
                    low, high = column.accepted
                    meanings = {mark: n for mark, n in meanings.items() if low <= n <= high}
                if len(meanings) == 1:
                    self._marks.update(meanings)

    def read(self, cells: Sequence[str]) -> list[float]:
        """One for each column. Raises a `ValueError` that names the cell."""
        try:
            if self._plain_mark == ".":
                return list(map(float, cells))
            if self._plain_mark == "," and "." not in "".join(cells):
                return [float(cell.replace(",", ".")) for cell in cells]
        except ValueError:
            pass
        numbers = []
        for cell, column in zip(cells, self._columns, strict=True):
            try:
                numbers.append(self._read(cell, column))
            except ValueError as error:
                raise ValueError(f"{column.name} = {cell.strip()[:40]!r} {error}") from None
        return numbers

    @cached_property
    def _plain_mark(self) -> str | None:
        """A mark that is decimal wherever it stands alone, which spares most rows the slow way."""
        return next((mark for mark in OTHER_MARK if self._decimal_mark(mark) == mark), None)

    def _read(self, cell: str, column: Column) -> float:
        """NaN for a cell that says it has no value."""
        text = _plain(cell)
        if text in column.meanings:
            return column.meanings[text]
        match = _WITH_UNIT.fullmatch(text)
        if not match or not (meanings := _by_mark(match[1])):
            words = f" or one of {', '.join(column.words)}" if column.words else ""
            raise ValueError(f"is not a number{words}")
        if match[2] and not (column.unit and same_unit(match[2], column.unit)):
            declared = f'the unit "{column.unit}"' if column.unit else "no unit"
            raise ValueError(f"is not a plain number, and the rig file gives {declared}")
        if not (doubtful := _EITHER_WAY.fullmatch(match[1])):
            return next(iter(meanings.values()))
        if mark := self._decimal_mark(doubtful[1]):
            return meanings[mark]
        raise ValueError(
            f"is {meanings['.']:g} with --decimal point and {meanings[',']:g} with --decimal comma; say which"
        )

    def _decimal_mark(self, seen: str) -> str | None:
        """For a number such as 1.234, whose only mark is `seen`. None if there is no telling."""
        if self._given:
            return self._given
        if self._marks == {seen} or (not self._marks and seen == USUAL_MARK[self._delimiter]):
            return seen
        if self._marks == {OTHER_MARK[seen]} and OTHER_MARK[seen] != self._delimiter:
            return OTHER_MARK[seen]
        return None


def _plain(cell: str) -> str:
    """Without typography, and without the ' or ="..." that keeps a cell text in a spreadsheet."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("\u2019", "'")
    return text.strip().lstrip("'=").strip('" ').lower()


def _by_mark(digits: str) -> dict[str, float]:
    """Its value under each decimal mark with which it makes sense."""
    return {
        mark: float(re.sub(f"[{OTHER_MARK[mark]}' ]", "", digits).replace(",", "."))
        for mark, pattern in _WITH_MARK.items()
        if pattern.fullmatch(digits)
    }
