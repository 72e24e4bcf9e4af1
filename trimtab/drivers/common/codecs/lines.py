"""A byte stream cut into pieces at a delimiter, however the bytes happen to arrive."""

MAX_LINE = 65_536


class Splitter:
    """Gives only whole pieces, and no empty ones. A piece longer than `limit` is dropped whole."""

    def __init__(self, delimiters: bytes = b"\r\n", limit: int = MAX_LINE) -> None:
        self._delimiter = delimiters[:1]
        self._unify = bytes.maketrans(delimiters, self._delimiter * len(delimiters))
        self._limit = limit
        # The piece that has begun. It is cut off just past the limit, which marks it as too long.
        self.partial = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        *pieces, rest = data.translate(self._unify).split(self._delimiter)
        if pieces and self.partial:
            pieces[0] = bytes(self.partial) + pieces[0]
            self.partial.clear()
        self.partial += rest[: self._limit + 1 - len(self.partial)]
        return [piece for piece in pieces if 0 < len(piece) <= self._limit]


def decoded(data: bytes) -> str:
    """A damaged byte stays visible, so that the digits around it cannot join into a wrong number."""
    return data.decode(errors="replace").strip(" \t\r\n\0\ufeff")
