"""Errors that the command line shows as a message and an exit status, never as a traceback."""


class TrimtabError(Exception):
    """The rig faulted, or something that it needs cannot be reached."""

    exit_status = 1


class BadInput(TrimtabError):
    """Bad usage or a bad file. Nothing was changed."""

    exit_status = 2


class StayDown(TrimtabError):
    """Under systemd only: a fault after which a restart would undo an operator's stop, or achieve nothing."""

    exit_status = 3
