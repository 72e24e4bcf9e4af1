import numpy as np
import pytest

from trimtab.supervision.report.effects import Effects
from trimtab.supervision.report.gain import gain


def simulated(true_gain, pairs, trend, seed):
    """The weather lowers the cost by `trend` at every trial, and the order alternates."""
    noise = np.random.default_rng(seed).standard_normal((2, pairs))
    start_first = np.arange(pairs) % 2 == 0
    weather = 100 - 20 * trend * np.arange(pairs)
    start, best = weather - trend * ~start_first, weather - trend * start_first - true_gain
    return gain(start + noise[0], best + noise[1], start_first)


@pytest.mark.parametrize("pairs", [2, 3, 10])
@pytest.mark.parametrize("trend", [0, 1, 20])
def test_weather_is_no_gain_and_the_interval_covers_a_real_one(pairs, trend):
    assert np.mean([simulated(0, pairs, trend, seed).verdict == "better" for seed in range(200)]) <= 0.05
    real = [simulated(5, pairs, trend, seed) for seed in range(200)]
    assert np.mean([abs(each.size - 5) <= each.margin for each in real]) >= 0.9


def test_clear_gains_and_losses_are_claimed():
    assert [simulated(size, 6, 0.1, 0).verdict for size in (5, -5)] == ["better", "worse"]


def test_pairs_in_one_order_prove_nothing():
    assert (
        gain(np.array([5, 4, 3.0]), np.array([4.5, 3.5, 2.5]), np.ones(3, dtype=bool)).verdict == "untested"
    )


def test_a_knob_that_drifts_with_the_weather_is_not_said_to_matter():
    rng, effects = np.random.default_rng(0), Effects(3)
    season = np.linspace(-0.4, 0.4, 300)
    points = np.column_stack(
        [rng.uniform(-0.5, 0.5, 300), season + 0.03 * rng.normal(size=300), np.zeros(300)]
    )
    costs = 8 * points[:, 0] ** 2 - 10 * season + 0.1 * rng.normal(size=300)
    assert effects.sizes() is None
    for rows in np.array_split(np.arange(300), 7):
        effects.add(points[rows], costs[rows])
    assert effects.sizes() == pytest.approx([2, np.nan, np.nan], abs=0.1, nan_ok=True)
