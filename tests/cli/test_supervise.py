import pytest
from typer.testing import CliRunner

from tests.supervision.examples import status
from trimtab.cli.app import build
from trimtab.errors import BadInput, TrimtabError
from trimtab.supervision.gate import Gate
from trimtab.supervision.local import LocalServer


def cli(*words):
    return CliRunner().invoke(build(), [str(word) for word in words], catch_exceptions=False).stdout


@pytest.fixture
def received(tmp_path):
    commands = []

    def obey(command):
        commands.append((command.verb, command.values))
        command.reply(
            {"ok": True, "error": None, "status": status(agents={"east": {"problem": "silent", "age": 200}})}
        )

    server = LocalServer(tmp_path, Gate(obey, "the control socket", people=["liking"]))
    yield commands
    server.close(status())


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("pause", {}),
        ("set valve=3 gain=-1e-3", {"valve": 3, "gain": -0.001}),
        ("set valve -3", {"valve": -3}),
        ("freeze valve pump", {"valve": None, "pump": None}),
        ("freeze valve=3 pump", {"valve": 3, "pump": None}),
        ("release", {}),
        ("target comfort 19.5", {"comfort": 19.5}),
        ("rate -1", {"liking": -1}),
    ],
)
def test_verbs(tmp_path, received, line, values):
    verb, *words = line.split()
    cli(verb, "hall.toml", *words, "--state", tmp_path)
    assert received == [(verb, values)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("set", "KNOB=VALUE"),
        ("set valve=21,5", "21.5"),
        ("set valve=nan", "finite"),
        ("release --al", "--al"),
    ],
)
def test_mistakes_send_nothing(tmp_path, received, line, cause):
    verb, *words = line.split()
    with pytest.raises(BadInput, match=cause):
        cli(verb, "hall.toml", *words, "--state", tmp_path)
    assert not received


def test_status_explains_itself(tmp_path, received):
    text = " ".join(cli("status", "hall.toml", "--state", tmp_path).split())
    for part in ("hall: tuning settling (for 30 s", "next in 10 min", "estimated gain 6", "valve 40 % 55"):
        assert part in text
    assert "room 20.5 °C 3 s" in text
    assert "east 3 min silent" in text


@pytest.mark.parametrize("verb", ["status", "pause", "reset"])
def test_without_a_run(tmp_path, verb):
    with pytest.raises(BadInput, match="no such file"):
        cli(verb, tmp_path / "hall.toml")
    (tmp_path / "hall.toml").touch()
    with pytest.raises(TrimtabError, match="trimtab run"):
        cli(verb, tmp_path / "hall.toml")
    assert not (tmp_path / "hall.state").exists()
