"""For tests that use programs which a user's machine may lack."""

import os

import pytest


def needs(present, what):
    """Skips the test without them, except in CI, which skips nothing."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
