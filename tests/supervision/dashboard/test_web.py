import asyncio
from functools import partial

import httpx
import pytest

from tests.cli.commands import trimtab
from trimtab.errors import BadInput, TrimtabError
from trimtab.supervision.dashboard.folder import FolderSource
from trimtab.supervision.dashboard.process import dashboard_process
from trimtab.supervision.dashboard.web import build, listen
from trimtab.supervision.gate import Gate
from trimtab.supervision.local import LocalServer

PAUSE = {"command": "pause"}
TOKEN = "a-token-for-this-test"


@pytest.fixture
def obeyed(tmp_path):
    verbs = []

    def obey(command):
        verbs.append(command.verb)
        command.reply({"ok": True})

    server = LocalServer(tmp_path, Gate(obey, "a local operator"))
    yield verbs
    server.close(None)


def ask(folder, path, json=None, headers=None, token=None):
    """Calls the application directly, with no network."""
    transport = httpx.ASGITransport(build(FolderSource(folder), token))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost:8750")
    return asyncio.run(client.request("POST" if json else "GET", path, json=json, headers=headers))


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({}, 200),
        ({"Origin": "http://localhost:8750"}, 200),
        ({"Host": "[::1]:8750"}, 200),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "other.example:8750", "Origin": "http://other.example:8750"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_only_its_own_page_sends_commands(tmp_path, obeyed, headers, code):
    assert ask(tmp_path, "/api/command", json=PAUSE, headers=headers).status_code == code
    assert obeyed == ["pause"] * (code == 200)


def test_with_a_token_nothing_is_read_or_done_without_it(tmp_path, obeyed):
    browser = partial(ask, tmp_path, token=TOKEN)
    assert "frame-ancestors 'none'" in browser("/").headers["Content-Security-Policy"]
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert {
            browser(f"/api/{path}", headers=headers).status_code for path in ("rigs", "rig", "history")
        } == {401}
        assert browser("/api/command", json=PAUSE, headers=headers).status_code == 401
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "cellar.example"}
    assert browser("/api/command", json=PAUSE, headers=headers).json()["ok"]
    assert obeyed == ["pause"]


def test_bad_requests_are_told_why(tmp_path, obeyed):
    browser = partial(ask, tmp_path)
    assert "bytes" in browser("/api/command", json=PAUSE | {"id": "x" * 10**6}).json()["error"]
    assert "choose from" in browser("/api/command", json={"command": "halt"}).json()["error"]
    assert "number of a trial" in browser("/api/history?first=x").json()["error"]
    assert not obeyed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--state x --host 0.0.0.0", "needs a token"),
        ("--state x --token short", "12 to 200"),
        ("", "Give one of"),
        ("--all", "Give one of"),
        ("missing.toml", "no such file"),
        ("--broker localhost:99999", "HOST:PORT"),
    ],
)
def test_mistakes_on_the_command_line(line, cause):
    with pytest.raises(BadInput, match=cause):
        trimtab("dashboard", *line.split())


def test_a_dashboard_beside_a_run_holds_its_port_until_the_end(tmp_path):
    with dashboard_process(tmp_path) as url:
        port = int(url.strip("/").rpartition(":")[2])
        with pytest.raises(TrimtabError, match="--port"):
            listen("127.0.0.1", port)
    listen("127.0.0.1", port).close()
