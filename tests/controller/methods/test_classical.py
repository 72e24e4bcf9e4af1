"""What sets each classical method apart, and hybrids."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from trimtab import Tuner, minimize
from trimtab.controller.method import Estimate, Method

CLASSICAL = ["pso", "annealing", "surrogate", "pattern", "lbfgs", "owlqn", "cg", "descent"]
CUBE, LOWEST = [(0, 1)] * 3, np.array([0.8, 0.3, 0.65])


def bowl(x):
    return float(((x - LOWEST) ** 2).sum())


@pytest.mark.parametrize(
    ("method", "options"), [("pso", {"particles": 20}), ("annealing", {"polish": False}), ("annealing", {})]
)
def test_global_methods_leave_the_valley_that_they_start_in(method, options):
    def rastrigin(x):
        return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum()

    assert (
        minimize(rastrigin, [(-5, 5)] * 2, start=[4, -3], budget=2000, method=method, options=options).fun
        < 1.1
    )


def test_a_polynomial_surrogate_ends_a_bowl_in_few_trials():
    assert minimize(bowl, CUBE, budget=30, method="surrogate", options={"model": "polynomial"}).fun < 1e-4


@pytest.mark.parametrize("options", [{"stepper": "armijo-wolfe"}, {"rate": 0.3, "decay": 0.1}])
def test_the_stepper_can_be_chosen_on_a_noisy_rig(options):
    rng = np.random.default_rng(0)
    result = minimize(
        lambda x: bowl(x) + 0.002 * rng.normal(), CUBE, budget=200, method="descent", options=options
    )
    assert bowl(result.x) < 0.003


@pytest.mark.parametrize("noise", [0, 0.002])
def test_owlqn_finds_the_fewest_heaters_that_warm_two_rooms(noise):
    warmth = np.array([[0.10, 0.05, 0.02, 0.00, 0.01], [0.00, 0.02, 0.05, 0.10, 0.01]])
    rng = np.random.default_rng(0)
    tuner = Tuner([(0, 100)] * 4 + [(-30, 70)], method="owlqn", budget=500, options={"l1": 0.01})
    for _ in range(500):
        x = tuner.ask()
        tuner.tell(x, ((warmth @ x - 4) ** 2).sum() + noise * rng.normal())
    assert_allclose(tuner.best, [39.5, 0, 0, 39.5, 0], rtol=0.03)
    assert tuner.estimate.cost < 0.05  # without the penalty of 0.79


@pytest.mark.parametrize("method", CLASSICAL)
def test_a_coarse_sensor_is_not_taken_for_a_flat_cost(method):
    assert bowl(minimize(lambda x: round(bowl(x), 2), CUBE, budget=300, method=method).x) < 0.015


@pytest.mark.parametrize("method", CLASSICAL)
@pytest.mark.parametrize("glitch", [0, 7, 40])
def test_one_glitch_in_exact_readings_is_undone(method, glitch):
    calls = iter(range(300))
    result = minimize(lambda x: -5.0 if next(calls) == glitch else bowl(x), CUBE, budget=300, method=method)
    assert 0 <= result.fun < 1e-3
    assert bowl(result.x) < 1e-3


@pytest.mark.parametrize("method", ["lbfgs", "owlqn", "cg", "descent"])
@pytest.mark.parametrize("noise", [0, 0.003])
def test_a_gradient_method_goes_on_along_the_edge_of_a_place_that_fails(method, noise):
    def excess(seed):
        rng = np.random.default_rng(seed)
        lowest = rng.uniform(0.75, 0.9, 3)

        def cost(x):
            return None if x[0] > 0.6 else ((x - lowest) ** 2).sum() + noise * rng.normal()

        best = minimize(cost, CUBE, start=[0.15] * 3, budget=300, method=method, seed=seed).x
        return ((best - lowest)[1:] ** 2).sum()

    assert np.median([excess(seed) for seed in range(5)]) < 0.005


def test_a_hybrid_hands_on_the_best_setting_and_the_history():
    class Listener(Method):
        def ask(self, context):
            return self.problem.start

        def tell(self, observation):
            heard.append(observation)

        def estimate(self):
            return Estimate(self.problem.start, np.nan, np.nan)

    heard, asks = [], []
    tuner = Tuner(
        CUBE, method=["pso", Listener], budget=40, options={"shares": [3, 1], "pso": {"particles": 4}}
    )
    for _ in range(30):
        asks.append(tuner.ask())
        tuner.tell(asks[-1], bowl(asks[-1]))
    best = tuner.estimate
    assert not heard
    assert_array_equal(tuner.ask(), best.point)
    assert_array_equal([observation.point for observation in heard], asks)
    assert not any(observation.asked for observation in heard)
    assert tuner.estimate.cost == best.cost


def test_a_hybrid_ends_more_exactly_than_its_first_method():
    alone, hybrid = (
        minimize(bowl, CUBE, budget=100, method=method).fun for method in ("pso", ["pso", "lbfgs"])
    )
    assert hybrid < 1e-12 < 1e-9 < alone


@pytest.mark.parametrize(
    ("method", "options", "named"),
    [
        ("pso", {"particles": 1}, "particles"),
        ("annealing", {"heat": "hot"}, "heat"),
        ("annealing", {"polish": "no"}, "polish"),
        ("surrogate", {"model": "spline"}, "model"),
        ("surrogate", {"degree": 0}, "degree"),
        ("lbfgs", {"memory": 0}, "memory"),
        ("owlqn", {"l1": -1}, "l1"),
        ("cg", {"stepper": "newton"}, "stepper"),
        ("descent", {"stepper": "schedule"}, "rate"),
        ("descent", {"decay": 0.1}, "rate"),
        (["pso", "lbgfs"], {}, "method"),
        (["pso", "lbfgs"], {"particles": 5}, "particles"),
        (["pso", "lbfgs"], {"lbfgs": {"memory": 0}}, "memory"),
        (["pso", "lbfgs"], {"names": {}}, "names"),
        (["pso", "lbfgs"], {"shares": [1]}, "shares"),
    ],
)
def test_bad_options_are_named(method, options, named):
    with pytest.raises(ValueError, match=named):
        Tuner(CUBE, method=method, options=options)
