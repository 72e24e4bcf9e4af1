"""The framed protocol, as firmware/README.md lays it out."""

import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

from trimtab.drivers.common.codecs.lines import Splitter

VERSION = 1
MAX_CHANNELS = 32
MAX_FRAME = 1024
HELLO, SET, READ, BEAT, RELEASE = b"H", b"S", b"R", b"B", b"X"
ERROR = b"e"  # every other answer has its request's letter in lower case
# SLIP (RFC 1055)
END, ESCAPE, ESCAPED_END, ESCAPED_ESCAPE = b"\xc0", b"\xdb", b"\xdb\xdc", b"\xdb\xdd"
_HEAD, _CHECKSUM = struct.Struct("<cH"), struct.Struct("<I")


class Frame(NamedTuple):
    kind: bytes
    sequence: int
    body: bytes = b""

    def encode(self) -> bytes:
        data = _HEAD.pack(self.kind, self.sequence) + self.body
        data += _CHECKSUM.pack(zlib.crc32(data))
        # The first END cuts off any noise that came before.
        return END + data.replace(ESCAPE, ESCAPED_ESCAPE).replace(END, ESCAPED_END) + END


class Decoder:
    """Gives the sound frames, and drops everything else."""

    def __init__(self) -> None:
        self._splitter = Splitter(END, MAX_FRAME)

    def feed(self, data: bytes) -> list[Frame]:
        return [frame for piece in self._splitter.feed(data) if (frame := _decode(piece))]


def _decode(piece: bytes) -> Frame | None:
    data = piece.replace(ESCAPED_END, END).replace(ESCAPED_ESCAPE, ESCAPE)
    content, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    if len(content) < _HEAD.size or checksum != _CHECKSUM.pack(zlib.crc32(content)):
        return None
    kind, sequence = _HEAD.unpack_from(content)
    return Frame(kind, sequence, content[_HEAD.size :])


class Board(NamedTuple):
    """The answer to HELLO."""

    ranges: list[tuple[float, float]]  # of each output
    inputs: int

    @classmethod
    def decode(cls, body: bytes) -> "Board":
        if body[:1] != bytes([VERSION]):
            raise ValueError(f"its firmware does not speak version {VERSION} of the protocol")
        if len(body) < 3 or len(body) != 3 + 8 * body[1]:
            raise ValueError("its greeting has the wrong length")
        return cls(list(struct.iter_unpack("<ff", body[3:])), body[2])


class State(NamedTuple):
    """The answer to READ."""

    outputs: tuple[float, ...]
    inputs: tuple[float, ...]

    @classmethod
    def decode(cls, body: bytes, board: Board) -> "State":
        outputs = len(board.ranges)
        if len(body) != 4 * (outputs + board.inputs):
            raise ValueError("its readings have the wrong length")
        numbers = struct.unpack(f"<{outputs + board.inputs}f", body)
        return cls(numbers[:outputs], numbers[outputs:])


def setting(dead_man: float, outputs: Iterable[tuple[int, float, float]]) -> bytes:
    """The body of SET. Each output is its channel, its value and its safe value."""
    return struct.pack("<I", round(1000 * dead_man)) + b"".join(struct.pack("<Bff", *one) for one in outputs)


def single(value: float) -> float:
    """As the board will see it."""
    return struct.unpack("f", struct.pack("f", value))[0]
