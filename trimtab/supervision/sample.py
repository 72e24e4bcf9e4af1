"""An endless series in bounded memory."""

from typing import Generic, TypeVar

Item = TypeVar("Item")


class Sample(Generic[Item]):
    """Keeps between `most / 2` and `most` items, evenly spaced from the first on."""

    def __init__(self, most: int) -> None:
        self.items: list[Item] = []
        self._most, self._stride, self._seen = most, 1, 0

    def add(self, item: Item) -> None:
        if self._seen % self._stride == 0:
            self.items.append(item)
            if len(self.items) > self._most:
                self.items = self.items[::2]
                self._stride *= 2
        self._seen += 1
