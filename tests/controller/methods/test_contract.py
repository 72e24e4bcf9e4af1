"""What every method promises, checked through the Tuner."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trimtab import Tuner
from trimtab.controller import methods

NAMES = "auto sdn ndcao cao pso annealing surrogate pattern lbfgs owlqn cg descent".split()  # noqa: SIM905
CUBE = [(0, 1)] * 3
LOWEST = np.array([0.8, 0.3, 0.65])
START = np.array([0.4, 0.6, 0.3])


@pytest.fixture(params=[*NAMES, ["pso", "lbfgs"]], ids=str)
def method(request):
    return request.param


def bowl(x):
    """1 at the start, and 0 at its lowest."""
    return float(((x - LOWEST) ** 2).sum() / ((START - LOWEST) ** 2).sum())


def noisy(fn, noise, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: fn(x) + noise * rng.standard_normal()


def drive(tuner, fn, trials, until=None):
    asks = []
    for trial in range(1, trials + 1):
        asks.append(tuner.ask())
        tuner.tell(asks[-1], fn(asks[-1]))
        if until and trial % 20 == 0 and until(tuner.best):
            break
    return np.array(asks)


def test_these_are_all_the_methods():
    assert methods.names() == sorted(NAMES)


def test_a_bowl_is_solved_within_500_trials(method):
    tuner = Tuner(CUBE, START, method, budget=500)
    asks = drive(tuner, bowl, 500, until=lambda best: bowl(best) < 1e-3)
    assert_array_equal(asks[0], START)
    assert bowl(tuner.best) < 1e-3


def test_ranges_from_a_millionth_to_a_million(method):
    low, span = np.array([1e-6, -1e6, 1e6]), np.array([1e-6, 2e6, 1])

    def scaled(x):
        return bowl((x - low) / span)

    tuner = Tuner(np.column_stack([low, low + span]), low + span * START, method, budget=500)
    asks = drive(tuner, scaled, 500, until=lambda best: scaled(best) < 1e-2)
    assert ((asks >= low) & (asks <= low + span)).all()
    assert scaled(tuner.best) < 1e-2


@pytest.mark.parametrize("budget", [150, None])
def test_bounds_and_max_step_hold_when_the_optimum_lies_outside(method, budget):
    steps = np.array([0.05, 0.2, 0.1])
    tuner = Tuner([(0, 0.6), (0.5, 1), (0, 0.5)], START, method, budget=budget, max_step=steps)
    asks = drive(tuner, noisy(bowl, 0.002), 150)
    assert ((asks >= [0, 0.5, 0]) & (asks <= [0.6, 1, 0.5])).all()
    assert (np.abs(np.diff(asks, axis=0)) <= steps + 1e-12).all()
    assert_allclose(tuner.best, [0.6, 0.5, 0.5], atol=0.06)


def test_integer_knobs(method):
    def cost(x):
        return (x[0] - 7) ** 2 / 25 + (x[1] + 4) ** 2 / 100 + (x[2] - 0.3) ** 2

    tuner = Tuner([(0, 10), (-10, 10), (0, 1)], [2, 6, 0.7], method, budget=300, resolution=[1, 2, 0])
    asks = drive(tuner, cost, 300, until=lambda best: cost(best) < 0.01)
    assert not (asks[:, :2] % [1, 2]).any()
    assert cost(tuner.best) < 0.01


def test_failed_readings_do_not_stop_progress(method):
    rng = np.random.default_rng(1)
    tuner = Tuner(CUBE, START, method, budget=300)
    for failure in None, np.nan, np.inf, None, None:
        tuner.tell(tuner.ask(), failure)
        assert np.isfinite(tuner.best).all()
    asks = drive(
        tuner, lambda x: None if rng.random() < 0.2 else bowl(x), 295, lambda best: bowl(best) < 0.02
    )
    assert np.isfinite(asks).all()
    assert bowl(tuner.best) < 0.02


@pytest.mark.parametrize(("budget", "noise"), [(50, 0), (50, 0.02), (None, 0.02)])
def test_resume_from_json_is_exact_at_any_moment(method, budget, noise):
    def build():
        return Tuner(
            CUBE, START, method, seed=3, budget=budget, max_step=0.3, resolution=[0, 0, 0.01 * bool(noise)]
        )

    steady, resumed, measure = build(), build(), noisy(bowl, noise)
    for trial in range(60):
        if trial % 2:
            resumed.ask()
        saved, resumed = json.dumps(resumed.state(), allow_nan=False), build()
        resumed.restore(json.loads(saved))
        x = steady.ask()
        assert_array_equal(resumed.ask(), x)
        cost = None if trial % 13 == 5 else measure(x)
        steady.tell(x, cost)
        resumed.tell(x, cost)
        if trial % 10 == 0:
            assert np.isfinite(steady.best).all()  # looking must change nothing
    assert_array_equal(resumed.best, steady.best)


@pytest.mark.parametrize(("before", "after"), [(20, 120), (20, None), (None, 120)])
def test_a_run_resumes_under_another_budget(method, before, after):
    first, second = (Tuner(CUBE, START, method, budget=budget) for budget in (before, after))
    measure = noisy(bowl, 0.002)
    drive(first, measure, 20)
    second.restore(first.state())
    drive(second, measure, 100, until=lambda best: bowl(best) < 0.1)
    assert bowl(second.best) < 0.1


def test_the_estimate_is_not_the_luckiest_sample(method):
    tuner = Tuner(CUBE, START, method, budget=120)
    drive(tuner, noisy(bowl, 0.03), 120)
    assert bowl(tuner.best) < 0.1
    assert tuner.estimate.cost == pytest.approx(bowl(tuner.best), abs=0.06)
    tuner.tell(np.clip(tuner.best + [-0.3, 0.3, 0], 0, 1), -0.2)  # noqa: RUF005
    assert bowl(tuner.best) < 0.1


def test_past_data_is_used(method):
    tuner = Tuner(CUBE, START, method, budget=100)
    for x in np.random.default_rng(2).random((60, 3)):
        tuner.tell(x, bowl(x))
    assert_array_equal(drive(tuner, bowl, 12)[0], START)
    assert bowl(tuner.best) < 0.2


def test_tracking_follows_a_plant_that_moves(method):
    tuner, shift = Tuner(CUBE, START, method), np.zeros(3)
    measure = noisy(lambda x: bowl(x + shift), 0.003)
    drive(tuner, measure, 100)
    for _ in range(20):
        shift += [0.015, -0.015, 0]  # staying put would come to cost 0.48
        asks = drive(tuner, measure, 10)
    assert np.mean([bowl(x + shift) for x in asks]) < 0.2


def test_a_changed_goal_is_followed(method):
    wanted = LOWEST.copy()

    def cost(readings, x):
        return ((readings - wanted) ** 2).sum(-1)

    tuner = Tuner(CUBE, START, method, budget=300, cost=cost)
    sense = noisy(lambda x: x, 0.002)
    drive(tuner, sense, 60)
    tuner.ask()
    wanted[:] = 0.55, 0.5, 0.65
    tuner.goal_changed()
    drive(tuner, sense, 240, until=lambda best: cost(best, best) < 0.005)
    assert cost(tuner.best, None) < 0.005


@pytest.mark.parametrize("knobs", [1, 2])
def test_a_flat_cost_breaks_nothing(method, knobs):
    tuner = Tuner([(0, 1)] * knobs, method=method, budget=30)
    assert np.isfinite(drive(tuner, lambda x: 5.0, 45)).all()
    assert tuner.estimate.cost == pytest.approx(5)
