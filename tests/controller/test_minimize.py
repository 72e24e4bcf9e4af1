import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

from trimtab import minimize

LOWEST = np.array([3, -0.5, -2])
BOUNDS = [(-4.1, 5.3)] * 3


def bowl(x):
    return ((x - LOWEST) ** 2).sum() / 2


def slopes(x):
    return x - LOWEST


def test_the_budget_is_the_number_of_calls():
    calls = []
    result = minimize(lambda x: calls.append(x) or bowl(x), BOUNDS, budget=40, method="lbfgs")
    assert len(calls) == result.evaluations == 40
    assert_allclose(result.x, LOWEST, atol=1e-5)
    assert result.fun == bowl(result.x)


def test_the_default_method_loads_no_numba():
    code = "import sys, trimtab; trimtab.minimize(sum, [(0, 1)], budget=9); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_budget_of_one_reports_the_start():
    assert minimize(bowl, BOUNDS, start=[0, 0, 0], budget=1, method="pso").fun == bowl(0)


@pytest.mark.parametrize("method", ["lbfgs", "cg", "owlqn", ["lbfgs"], ["pso", "lbfgs"]])
def test_exact_gradients_on_ranges_of_any_size(method):
    units = np.array([1e-6, 1, 1e6])
    bounds = np.outer(units, [-2, 2])
    result = minimize(
        lambda x: rosen(x / units), bounds, jac=lambda x: rosen_der(x / units) / units, method=method
    )
    assert_allclose(result.x / units, 1, atol=1e-5)
    assert result.evaluations < 1000


def test_fn_may_return_its_gradient_and_a_monitor_may_stop_the_run():
    seen = []
    result = minimize(
        lambda x: (rosen(x), rosen_der(x)),
        [(-2, 2), (-20, 20)],
        jac=True,
        monitor=lambda progress: seen.append(progress) or progress.value < 0.1,
    )
    assert 1e-6 < result.fun == seen[-1].value < 0.1
    assert_array_equal(seen[-1].point, result.x)
    assert_allclose(seen[-1].gradient, rosen_der(result.x))


@pytest.mark.parametrize(
    ("fn", "arguments"),
    [(bowl, {"jac": slopes}), (bowl, {}), (slopes, {"cost": lambda readings, x: (readings**2).sum(-1) / 2})],
    ids=["exact", "probed", "readings"],
)
@pytest.mark.parametrize("l2", [0, 1])
def test_penalties_give_exact_zeros_in_the_users_units(fn, arguments, l2):
    result = minimize(fn, BOUNDS, l1=1, l2=l2, **arguments)
    assert_allclose(result.x, np.array([2, 0, -1]) / (1 + l2), rtol=1e-5)
    assert result.fun == pytest.approx(bowl(result.x) + np.abs(result.x).sum() + l2 / 2 * result.x @ result.x)


def test_any_method_takes_penalties():
    assert_allclose(minimize(bowl, BOUNDS, l1=1, method="pattern", budget=300).x, [2, 0, -1], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, LOWEST),
        ({"method": "cg"}, LOWEST),
        ({"method": "descent"}, LOWEST),
        ({"method": "descent", "options": {"rate": 0.2, "decay": 0.02}}, LOWEST),
        ({"l1": 1}, [2, 0, -1]),
    ],
)
def test_mini_batches_reach_the_optimum_of_the_whole(arguments, expected):
    samples = np.random.default_rng(0).standard_normal((200, 3))
    samples += LOWEST - samples.mean(0)

    def loss(x, batch):
        return ((x - batch) ** 2).sum(1).mean() / 2, x - batch.mean(0)

    result = minimize(loss, BOUNDS, jac=True, batches=np.split(samples, 20), **arguments)
    assert_allclose(result.x, expected, rtol=0.05)
    assert result.evaluations <= 1000
    assert result.fun == pytest.approx(
        loss(result.x, samples)[0] + arguments.get("l1", 0) * np.abs(result.x).sum()
    )


@pytest.mark.parametrize("method", ["pso", "lbfgs", "surrogate", "ndcao", ["pso", "cg"]])
def test_an_executor_changes_neither_the_result_nor_the_number_of_calls(method):
    calls = []
    with ThreadPoolExecutor(3) as pool:
        parallel = minimize(
            lambda x: calls.append(x) or bowl(x), BOUNDS, budget=53, method=method, executor=pool
        )
    assert_array_equal(parallel.x, minimize(bowl, BOUNDS, budget=53, method=method).x)
    assert len(calls) == 53


def test_a_generation_is_measured_all_at_once():
    everyone = Barrier(4, timeout=60)

    def meeting(x):
        if x.any():  # the start is measured alone
            everyone.wait()
        return bowl(x)

    with ThreadPoolExecutor(4) as pool:
        result = minimize(
            meeting, BOUNDS, start=[0, 0, 0], budget=6, method="pso", options={"particles": 4}, executor=pool
        )
    assert result.fun < bowl(0)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"budget": 0}, "budget"),
        ({"l1": -1}, "l1"),
        ({"jac": 3}, "jac"),
        ({"jac": True}, "fn must return"),
        ({"jac": lambda x: [1]}, "jac"),
        ({"jac": lambda x: x * np.nan}, "jac"),
        ({"jac": slopes, "method": "pso"}, "method"),
        ({"jac": slopes, "max_step": 1}, "max_step"),
        ({"jac": slopes, "options": {"particles": 3}}, "options"),
        ({"jac": slopes, "options": 3}, "options"),
        ({"jac": slopes, "batches": []}, "batches"),
        ({"batches": [1]}, "jac"),
        ({"executor": ThreadPoolExecutor(), "max_step": 1}, "executor"),
        ({"executor": 4}, "executor"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises(ValueError, match=named):
        minimize(bowl, BOUNDS, **arguments)
