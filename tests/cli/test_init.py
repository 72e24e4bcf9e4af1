import json

import pytest

from tests.cli.commands import trimtab
from trimtab.errors import BadInput


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_simulated_preset_runs_as_written():
    assert "trimtab run speakers.toml" in trimtab("init", "speakers").stdout
    assert json.loads(trimtab("run", "speakers.toml", "--trials", 3, "--json").stdout)["trials"] == 3


def test_a_real_preset_is_rehearsed_first(tmp_path):
    said = trimtab("init", "TCLab", "--output", "my lab.toml").stdout
    assert "trimtab rehearse 'my lab.toml'" in said.splitlines()[1]
    assert json.loads(trimtab("rehearse", "my lab.toml", "--trials", 3, "--json").stdout)["trials"] == 3
    assert [path.name for path in tmp_path.iterdir()] == ["my lab.toml"]


def test_init_never_overwrites(tmp_path):
    (tmp_path / "pid.toml").write_text("mine")
    with pytest.raises(BadInput, match="exists already"):
        trimtab("init", "pid")
    assert (tmp_path / "pid.toml").read_text() == "mine"


def test_without_a_preset_it_lists_them():
    with pytest.raises(BadInput, match=r"\n  fibre +two motorised mirrors"):
        trimtab("init")


def test_mistakes_get_a_remedy():
    with pytest.raises(BadInput, match='did you mean "fibre"'):
        trimtab("init", "fiber")
    with pytest.raises(BadInput, match="cannot be written"):
        trimtab("init", "pid", "--output", "nowhere/pid.toml")
