"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RigArgument = Annotated[Path, typer.Argument(metavar="RIG", help="The rig file.", show_default=False)]
StateOption = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help="Where the run keeps its journal. [default: RIG.state]"),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
TrialsOption = Annotated[
    int | None, typer.Option("--trials", metavar="N", min=1, help="End after N trials, earlier ones included.")
]


def state_folder(rig: Path, state: Path | None) -> Path:
    return state or rig.with_name(f"{rig.stem}.state")
