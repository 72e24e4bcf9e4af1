"""Command lines, each on a terminal of its own, as a reader would type them."""

import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tests.brokers import wait_for

# A dumb terminal gets plain lines, and `true` is a browser that opens nothing.
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "TERM": "dumb",
    "BROWSER": "true",
}


class Terminal:
    def __init__(self, line, folder):
        self.line, self._shown = line, b""
        self._screen, device = pty.openpty()
        self._process = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", line],
            cwd=folder,
            env=os.environ | ENVIRONMENT | {"HOME": str(folder)},
            stdin=device,
            stdout=device,
            stderr=device,
            start_new_session=True,
        )
        os.close(device)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __str__(self):
        return f"$ {self.line}\n{self._shown.decode(errors='replace')}"

    def _read(self):
        with suppress(OSError):  # once the last process has left the terminal
            while chunk := os.read(self._screen, 65536):
                self._shown += chunk
        os.close(self._screen)

    def shows(self, pattern):
        def found():
            return re.search(pattern, self._shown.decode(errors="replace"))

        wait_for(lambda: found() or not self._reader.is_alive())
        assert found(), self
        return found()

    def status(self):
        self._reader.join()
        return self._process.wait()

    def end(self, number=signal.SIGINT):
        if self._process.poll() is None:
            os.killpg(self._process.pid, number)
        return self.status()
