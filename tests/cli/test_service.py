import os
import shutil
import subprocess

import pytest

from tests.cli.commands import trimtab
from trimtab.configs import presets


@pytest.mark.skipif(not shutil.which("systemd-analyze") and not os.environ.get("CI"), reason="needs systemd")
def test_the_unit_passes_systemds_own_check(tmp_path):
    rig = tmp_path / '50% of "$HOME"' / "tclab.toml"
    rig.parent.mkdir()
    rig.write_text(presets.text("tclab"), encoding="utf-8")
    unit = tmp_path / "trimtab-tclab.service"
    unit.write_text(trimtab("service", rig).stdout)
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=False)
    assert verdict.returncode == 0
    assert unit.name not in verdict.stderr
    assert '/50%% of \\"$$HOME\\"/tclab.toml"' in unit.read_text()
