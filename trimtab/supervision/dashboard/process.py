"""Starts a dashboard beside a run."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trimtab.errors import TrimtabError


@contextmanager
def dashboard_process(state: Path) -> Iterator[str]:
    """Serves this state folder on a free loopback port, and yields the address."""
    command = [sys.executable, "-m", "trimtab", "dashboard", "--state", str(state), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (url := process.stdout and process.stdout.readline().strip()):
                raise TrimtabError("The dashboard did not start.")
            yield url
        finally:
            process.terminate()
