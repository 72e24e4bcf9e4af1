"""A program that a link runs, and that must never hold the link up."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

MAX_OUTPUT = 1_000_000
CHUNK = 65_536  # as much as a pipe holds
GRACE = 1.0  # the longest that a safe value waits for a program that is doing something else


def start(
    arguments: Sequence[str], folder: Path, *, stdin: int, stderr: int | None
) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C does not end it before the knobs are where they belong."""
    return subprocess.Popen(
        arguments,
        cwd=folder,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=stderr,
        bufsize=0,
        start_new_session=True,
    )


def end(process: subprocess.Popen[bytes]) -> None:
    """Kills it if it still runs, and whatever it has started."""
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    with process:  # closes its pipes, and collects it
        pass
