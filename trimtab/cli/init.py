"""`trimtab init`: a rig file to start from."""

import shlex
import tomllib
from pathlib import Path
from typing import Annotated

import typer

from trimtab.configs import presets
from trimtab.errors import BadInput


def init(
    preset: Annotated[
        str | None, typer.Argument(metavar="PRESET", help=f"One of {', '.join(presets.NAMES)}.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="[default: PRESET.toml]")
    ] = None,
) -> None:
    """Write a commented rig file to start from."""
    if preset is None:
        choices = "".join(f"\n  {name:15}{what}" for name, what in presets.PURPOSES.items())
        raise BadInput(f"Name the preset nearest to your equipment, as in `trimtab init tclab`:{choices}")
    text = presets.text(preset)
    path = output or Path(f"{presets.find(preset)}.toml")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise BadInput(f"{path} exists already and was left alone. Choose a name with --output.") from None
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}.") from None

    rig = shlex.quote(str(path))
    if "rehearsal" in tomllib.loads(text):
        steps = {
            f"trimtab rehearse {rig}": "try it on a simulator, then edit it to match your devices",
            f"trimtab check {rig}": "read your sensors; moves nothing",
            f"trimtab run {rig}": "tune",
        }
    else:
        steps = {
            f"trimtab run {rig}": "tune the simulator",
            f"trimtab report {rig} --output report.html": "see what it did",
        }
    print(f"Wrote {path}. Next:")
    for command, purpose in steps.items():
        print(f"  {command:{max(map(len, steps))}}  # {purpose}")


COMMANDS = (init,)
