from dataclasses import replace

import numpy as np
import pytest

from benchmarks.objectives import RANKINGS, ROOMS, priorities
from trimtab import Tuner, minimize
from trimtab.controller import methods

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("method", methods.names())
def test_priorities_hold_against_a_goal_a_million_times_larger(method):
    tolerances, excess = priorities(replace(ROOMS, trials=100), method, seed=0)
    assert tolerances <= 1
    assert excess < 3


@pytest.mark.parametrize("ranking", ["noisy", "tariff", "band", "blind", "three"])
def test_other_shapes_of_goal(ranking):
    tolerances, excess = priorities(replace(RANKINGS[ranking], trials=100), "auto", seed=0)
    assert tolerances <= 1.2
    assert excess < 5


def ranked(total, x):
    return np.stack([(total[..., 0] - 1) ** 2, 1e6 * (x[..., 0] ** 2 + 3 * x[..., 1] ** 2)], axis=-1)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_the_default_tolerance_follows_the_noise(noise):
    rng = np.random.default_rng(0)
    found = minimize(lambda x: [x.sum() + noise * rng.normal()], [(0, 1)] * 2, budget=80, priorities=ranked)
    assert found.x.sum() == pytest.approx(1, abs=0.005 + 3 * noise)
    assert found.x[0] / found.x.sum() == pytest.approx(0.75, abs=0.03)


def test_priorities_keep_limits():
    found = minimize(
        lambda x: [x.sum(), x[0]],
        [(0, 1)] * 2,
        start=[0.2, 0.2],
        budget=80,
        priorities=ranked,
        limits=lambda readings, x: readings[..., 1:] - 0.6,
    )
    assert found.x[0] <= 0.6
    assert found.x == pytest.approx([0.6, 0.4], abs=0.02)


def test_tolerance_must_fit_the_priorities():
    tuner = Tuner([(0, 1)] * 2, priorities=ranked, tolerance=[1, 2])
    with pytest.raises(ValueError, match="tolerance must hold 1"):
        tuner.tell(tuner.ask(), [1])
    assert tuner.trials == 0
