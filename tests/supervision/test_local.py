import json
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.brokers import wait_for
from tests.supervision.examples import status
from trimtab.errors import TrimtabError
from trimtab.supervision.gate import Gate
from trimtab.supervision.local import SOCKET, LocalServer, NoRun, request, watched_folder

PAUSE = json.dumps({"command": "pause", "id": 1}).encode()
OBLIGING = Gate(lambda command: command.reply({"ok": True}), "a local operator")


@pytest.mark.parametrize("name", ["state", "ü" * 100])
def test_a_command_is_answered_wherever_the_folder_is(tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    (folder / SOCKET).touch()  # as a killed run leaves it
    with pytest.raises(NoRun):
        request(folder, PAUSE)
    server = LocalServer(folder, OBLIGING)
    assert stat.S_IMODE((folder / SOCKET).stat().st_mode) == 0o600
    assert request(folder, PAUSE) == {"ok": True, "id": 1}
    server.close(status())
    assert not (folder / SOCKET).exists()


def test_idle_and_oversized_clients_hold_nobody_up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server = LocalServer(tmp_path, OBLIGING)
    with socket.socket(socket.AF_UNIX) as idle:
        idle.connect(SOCKET)
        assert "bytes" in request(tmp_path, b" " * 5_000_000)["error"]
        assert request(tmp_path, PAUSE)["ok"]
    server.close(status())


def test_a_run_that_hangs_or_ends_leaves_no_client_waiting(tmp_path):
    unanswered = []
    server = LocalServer(tmp_path, Gate(unanswered.append, "a local operator"))
    with pytest.raises(TrimtabError, match="does not answer"):
        request(tmp_path, PAUSE, timeout=0.05)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(request, tmp_path, b'{"command": "hold"}')
        wait_for(lambda: any(command.verb == "hold" for command in unanswered))
        server.close(status())
        assert reply.result() == {"ok": False, "error": "the run has ended"}


def test_a_shadow_run_is_watched_only_while_it_is_up(tmp_path):
    shadow = tmp_path / "shadow"
    shadow.mkdir()
    server = LocalServer(shadow, OBLIGING)
    assert watched_folder(tmp_path) == shadow
    server.close(status())
    (shadow / SOCKET).touch()
    assert watched_folder(tmp_path) == tmp_path
