import json
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.brokers import MOSQUITTO
from tests.cli.commands import trimtab
from trimtab.configs import presets
from trimtab.errors import BadInput, TrimtabError


@contextmanager
def simulating(*words):
    """Yields the rig file that it says to run."""
    command = [sys.executable, "-m", "trimtab", "simulate", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            copy = Path(shlex.split(next(line for line in process.stdout if "trimtab run" in line))[-1])
            yield copy
        finally:
            process.terminate()
    assert process.returncode == 0 and not copy.parent.exists()


def test_tclab_is_served_on_a_pty():
    with simulating("tclab", "--speed", "2000") as copy:
        result = json.loads(trimtab("run", copy, "--trials", 2, "--json").stdout)
    assert (result["trials"], result["applied"]) == (2, {"heaters_1": 0, "heaters_2": 0})


def test_speakers_are_served_on_a_broker(broker):
    where = ["--over", "mqtt"] if MOSQUITTO else ["--broker", f"{broker.host}:{broker.port}"]
    with simulating("speakers", *where) as copy:
        result = json.loads(trimtab("run", copy, "--trials", 1, "--json").stdout)
    assert result["start_cost"] == pytest.approx(3.65, rel=0.15)


def test_a_fault_on_the_command_line_strikes():
    with pytest.raises(TrimtabError, match="plates"):
        trimtab("rehearse", "tclab", "--fault", 'kind="spike", at="20min", value=50')


def test_a_rehearsal_that_stalls_is_a_failure(tmp_path):
    rig = tmp_path / "pid.toml"
    rig.write_text(presets.text("pid").replace("[trial]", '[trial]\nvoid = "error > 0"'))
    with pytest.raises(TrimtabError, match="finished no trial"):
        trimtab("rehearse", rig, "--trials", 1)


def test_a_rehearsal_never_joins_another_journal(tmp_path):
    trimtab("rehearse", "pid", "--trials", 2, "--keep", tmp_path)
    with pytest.raises(BadInput, match="a folder of its own"):
        trimtab("rehearse", "pid", "--keep", tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["simulate", "radiators", "--broker", "here:there"], "HOST:PORT"),
        (["simulate", "tclub"], 'did you mean "tclab"'),
        (["rehearse", "missing.toml"], "no such file"),
        (["rehearse", "pid", "--fault", "kind=outage"], "as in a rig file"),
    ],
)
def test_mistakes_name_their_remedy(words, message):
    with pytest.raises(BadInput, match=message):
        trimtab(*words)
