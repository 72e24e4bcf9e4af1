"""A broker of our own, so that made-up readings never reach the one that real devices use."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trimtab.errors import TrimtabError

HOST = "127.0.0.1"


@contextmanager
def private_broker(folder: Path) -> Iterator[tuple[str, int]]:
    program = shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if not program:
        raise TrimtabError("This rig needs a broker: install mosquitto, or name one with --broker HOST:PORT.")
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    config = folder / "mosquitto.conf"
    config.write_text(f"listener {port} {HOST}\nallow_anonymous true\nset_tcp_nodelay true\nlog_dest none\n")
    with subprocess.Popen([program, "-c", config]) as process:
        try:
            yield HOST, port
        finally:
            process.terminate()
