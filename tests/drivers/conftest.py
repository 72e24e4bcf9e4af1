from contextlib import ExitStack

import pytest

from tests.drivers.bench import Bench


@pytest.fixture
def stack():
    """Devices go on it before their links, which so close first and never find a pty or port reused."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def bench(tmp_path, stack):
    def opened(link, knobs, sensors):
        bench = Bench(tmp_path, link, knobs, sensors)
        stack.callback(bench.link.close)
        bench.link.open()
        return bench

    return opened
