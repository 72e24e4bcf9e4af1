"""Numbers as Modbus registers."""

import struct
from collections.abc import Sequence
from typing import Literal

NumberType = Literal["uint16", "int16", "uint32", "int32", "float32"]
WordOrder = Literal["big", "little"]
_FORMATS = {"uint16": ">H", "int16": ">h", "uint32": ">I", "int32": ">i", "float32": ">f"}


def width(number_type: NumberType) -> int:
    return struct.calcsize(_FORMATS[number_type]) // 2


def encode(number: float, number_type: NumberType, order: WordOrder) -> list[int]:
    try:
        data = struct.pack(_FORMATS[number_type], number if number_type == "float32" else round(number))
    except (struct.error, OverflowError) as error:
        raise ValueError(f"{number:g} does not fit in {number_type}") from error
    words = [word for (word,) in struct.iter_unpack(">H", data)]
    return words if order == "big" else words[::-1]


def decode(words: Sequence[int], number_type: NumberType, order: WordOrder) -> float:
    data = struct.pack(f">{len(words)}H", *(words if order == "big" else words[::-1]))
    return float(struct.unpack(_FORMATS[number_type], data)[0])
