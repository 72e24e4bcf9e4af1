"""One writer for each journal, and one run for each rig file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trimtab.errors import TrimtabError


class InUse(TrimtabError):
    """Another process holds the lock."""


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Locks a file or folder without writing to it. The kernel lets go when the process dies."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse(
                f"{path} is in use: this rig is already running. `trimtab stop` ends that run."
            ) from None
        yield
    finally:
        os.close(descriptor)
