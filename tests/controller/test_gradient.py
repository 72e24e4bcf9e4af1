import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

from trimtab.controller.gradient import (
    ArmijoWolfe,
    ConjugateGradient,
    Descent,
    Iterator,
    Lbfgs,
    OwlQn,
    Parabolic,
    Schedule,
)

WEIGHTS, LOWEST = np.array([1.0, 3, 10]), np.array([3, -0.5, -2])


def bowl(x):
    return WEIGHTS @ (x - LOWEST) ** 2 / 2


def bowl_slopes(x):
    return WEIGHTS * (x - LOWEST)


def test_armijo_wolfe_brackets_its_step():
    tried = []

    def square(x):
        tried.append((1 - x[0]) / 2)
        return x[0] ** 2

    end = Iterator([1], Descent(), ArmijoWolfe()).run(square, lambda x: 2 * x, steps=1)
    assert_allclose(tried, [0, 2.1544, 1.0772, 0.35907], atol=1e-4)
    assert_allclose(end, 1 - 2 * tried[-1])


def test_the_lbfgs_recursion():
    orienter = Lbfgs()
    orienter.learn(np.array([1.0, 0]), np.array([2.0, 1]))
    orienter.learn(np.array([0, 1.0]), np.array([0, -1.0]))  # no positive curvature, so skipped
    assert_allclose(orienter.orient(np.array([1.0, 1]))[0], [-0.4, -0.2])


def test_owlqn_stops_at_an_exact_zero():
    end = Iterator([-1, 1, 1], OwlQn(), l1=1).run(
        lambda x: ((x - LOWEST) ** 2).sum() / 2, lambda x: x - LOWEST
    )
    assert_allclose(end, [2, 0, -1])


@pytest.mark.parametrize("orienter", [Descent, ConjugateGradient, Lbfgs, OwlQn])
@pytest.mark.parametrize("stepper", [Parabolic, ArmijoWolfe, lambda: Schedule(0.1)])
def test_any_orienter_works_with_any_stepper_inside_bounds(orienter, stepper):
    end = Iterator([0, 0, 0], orienter(), stepper(), high=2).run(bowl, bowl_slopes, 1000)
    assert_allclose(end, [2, -0.5, -2], atol=1e-5)


def test_conjugate_gradients_end_a_quadratic_in_as_many_steps_as_it_has_unknowns():
    end = Iterator([0, 0, 0], ConjugateGradient(), Parabolic(1e-9)).run(bowl, bowl_slopes, steps=3)
    assert_allclose(end, LOWEST, atol=1e-9)


@pytest.mark.parametrize("stepper", [Parabolic, ArmijoWolfe])
def test_a_valley_with_a_wall_of_nan(stepper):
    def walled(x):
        return rosen(x) if x[1] < 1.3 else math.nan

    assert_allclose(Iterator([-1.2, 1], Lbfgs(), stepper()).run(walled, rosen_der), 1, atol=1e-6)


def test_users_parts_plug_in_and_the_monitor_can_stop_the_run():
    class Newton:
        def orient(self, gradient):
            return -gradient / WEIGHTS, 1.0

        def learn(self, move, change): ...

        def forget(self):
            return False

    class Half:
        def begin(self, line):
            return line.guess / 2

        def after_value(self, step, value):
            return step

        after_slope = after_value

    seen = []

    def monitor(progress):
        seen.append(progress.value)
        return progress.iteration == 2

    assert_array_equal(Iterator([0, 0, 0], Newton(), Half(), monitor).run(bowl, bowl_slopes), 0.75 * LOWEST)
    assert seen == [bowl(0) / 4, bowl(0) / 16]
