"""The command line, run in this process."""

from typer.testing import CliRunner

from trimtab.cli.app import build


def trimtab(*words):
    """Its errors are raised, with the message that the user would see."""
    return CliRunner().invoke(build(), [str(word) for word in words], catch_exceptions=False)
