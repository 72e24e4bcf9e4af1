"""The device's half of a conversation: it understands setpoints, and words its readings."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from trimtab.drivers.common.codecs.records import Wanted, json_path
from trimtab.drivers.common.codecs.templates import Knobs, Slot, Template

BASES = {"x": 16, "X": 16, "b": 2}


class Order:
    """One kind of message that sets knobs."""

    def __init__(self, template: Template, knobs: Knobs) -> None:
        self._slots = [part for part in template if isinstance(part, Slot)]
        self._wordings = {knob.name: knob.address for knob in knobs}
        self._pattern = re.compile("".join(map(self._expression, template)))

    def understand(self, text: str) -> dict[str, float]:
        """Empty if the text is no message of this kind."""
        match = self._pattern.fullmatch(text)
        try:
            return dict(map(self._value, self._slots, match.groups())) if match else {}
        except ValueError:
            return {}

    def _expression(self, part: str | Slot) -> str:
        if isinstance(part, str):
            return re.escape(part)
        if words := self._wordings[part.knob].values:
            return f'"?({"|".join(map(re.escape, words))})"?'
        return r"([-+]?\w+)" if part.style[-1:] in BASES else r" *([-+]?[\d.]+(?:[eE][-+]?\d+)?)"

    def _value(self, slot: Slot, word: str) -> tuple[str, float]:
        base = BASES.get(slot.style[-1:])
        return slot.knob, self._wordings[slot.knob].from_word(float(int(word, base)) if base else word)


def worded(wanted: Sequence[Wanted], values: Mapping[str, float]) -> str | None:
    """One message that holds these readings where the rig file looks for them. None if it would be silent."""
    by_key: dict[str | None, list[Any]] = {}
    for one in wanted:
        if one.name not in values and not one.place.key:
            return None
        if one.name in values:
            cells, place = by_key.setdefault(one.place.key, []), one.place
            column = (place.column or 1) - 1
            cells += [...] * (max(column + 1, place.columns or 0) - len(cells))
            if ... not in cells[column:]:  # members of a vector that share a place take a column each
                cells.append(...)
            cells[cells.index(..., column)] = _raw(one, values[one.name])
    filled = {key: [0 if cell is ... else cell for cell in cells] for key, cells in by_key.items()}
    if None in filled:
        return ",".join("nan" if cell is None else str(cell) for cell in filled[None])
    arrays = {one.place.key for one in wanted if one.place.column}
    document: dict[str, Any] = {}
    for key, cells in filled.items():
        *parents, leaf = json_path(str(key))
        node = document
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = cells if len(cells) > 1 or key in arrays else cells[0]
    return json.dumps(document) if document else None


def _raw(wanted: Wanted, value: float) -> float | str | None:
    if not math.isfinite(value):
        return None
    return (
        wanted.place.to_word(value) if wanted.place.values else float(f"{wanted.place.to_device(value):.7g}")
    )
