from contextlib import closing

import pytest

from tests.supervision.runs import Hall, Run


@pytest.fixture
def hall(broker):
    with closing(Hall(broker)) as devices:
        yield devices


@pytest.fixture
def run(tmp_path, broker, hall):
    with Run(tmp_path, broker) as running:
        hall.more_trials(1)
        yield running
