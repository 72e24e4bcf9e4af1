"""How the default method behaves on small plants, through the tuner."""

import json

import numpy as np
import pytest

from trimtab import Tuner

OPTIMUM = np.array([0.7, 0.3, 0.6])
CUBE = [(0, 1)] * 3


def bowl(x, optimum=OPTIMUM):
    return float(((x - optimum) ** 2).sum())


def run(tuner, measure, trials, context=None):
    """`measure(x, trial)`; returns the settings applied."""
    applied = []
    for trial in range(trials):
        applied.append(x := tuner.ask(None if context is None else context(trial)))
        tuner.tell(x, measure(x, trial))
    return np.array(applied)


def noisy(plant, deviation, seed=0):
    rng = np.random.default_rng(seed)

    def measure(x, trial):
        clean = plant(x, trial)
        return clean + deviation * rng.standard_normal(np.shape(clean))

    return measure


def rooms(count):
    """Each valve heats its room, and a little the neighbours."""
    coupling = 12 * np.eye(count) + 3 * (np.eye(count, k=1) + np.eye(count, k=-1))
    wanted = np.linspace(20, 22, count)
    return (lambda x, _=0: 10 + coupling @ x), (lambda y, x: ((y - wanted) ** 2).mean(-1))


def test_finds_the_bottom_of_a_noisy_bowl_and_knows_its_cost():
    tuner = Tuner(CUBE, budget=40)
    run(tuner, noisy(lambda x, _: 1000 + 50 * bowl(x), 0.1), 40)
    _, cost, uncertainty = tuner.estimate
    assert bowl(tuner.best) < 0.01 * bowl(0.5)
    assert 0 < uncertainty < 0.1
    assert cost == pytest.approx(1000 + 50 * bowl(tuner.best), abs=4 * uncertainty)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_units_of_the_cost_do_not_matter(scale):
    tuner = Tuner(CUBE, budget=30)
    run(tuner, lambda x, _: scale * bowl(x), 30)
    assert bowl(tuner.best) < 1e-3 * bowl(0.5)


def test_repeats_all_count():
    tuner = Tuner([(0, 1)])
    for result in (1.0, 1.2, 0.8):
        tuner.tell([0.5], result)
    assert tuner.estimate.cost == pytest.approx(1.0, abs=0.05)
    assert 0 <= tuner.ask()[0] <= 1


def test_an_optimum_outside_the_range_is_met_at_the_bound():
    tuner = Tuner(CUBE, budget=40)
    run(tuner, noisy(lambda x, _: bowl(x, [1.3, -0.2, 0.4]), 0.002), 40)
    assert tuner.best == pytest.approx([1, 0, 0.4], abs=0.03)


def test_a_flat_start_is_left():
    tuner = Tuner([(0, 1)] * 2, start=[0.2, 0.2], budget=60)
    run(tuner, lambda x, _: min(bowl(x, [0.7, 0.75]), 0.09), 60)
    assert tuner.best == pytest.approx([0.7, 0.75], abs=0.03)


def test_a_deeper_valley_is_found_within_a_budget():
    def valleys(x, _):
        return -np.exp(-bowl(x, [0.25, 0.25]) / 0.03) - 2 * np.exp(-bowl(x, [0.8, 0.7]) / 0.03)

    tuner = Tuner([(0, 1)] * 2, start=[0.2, 0.3], budget=70)
    run(tuner, noisy(valleys, 0.01), 70)
    assert tuner.best == pytest.approx([0.8, 0.7], abs=0.03)


@pytest.mark.parametrize("budget", [80, None])
@pytest.mark.parametrize("spike", [-1e6, -1, 1, 1e6])
def test_wild_readings_do_not_steer(spike, budget):
    tuner = Tuner(CUBE, budget=budget)
    run(tuner, noisy(lambda x, trial: bowl(x) + spike * (trial % 12 == 7), 0.002), 80)
    assert bowl(tuner.best) < 0.03 * bowl(0.5)
    assert abs(tuner.estimate.cost) < 0.01


def test_one_wild_sensor_does_not_steer():
    sense, cost = rooms(4)
    tuner = Tuner([(0, 1)] * 4, cost=cost)
    applied = run(
        tuner, noisy(lambda x, trial: sense(x) + (trial % 9 == 8) * np.array([0, 60, 0, 0]), 0.1), 90
    )
    assert max(cost(sense(x), x) for x in applied[30:]) < 0.3


def test_a_sudden_change_is_followed():
    moved = np.array([0.4, 0.55, 0.75])
    tuner = Tuner(CUBE)
    run(tuner, noisy(lambda x, trial: bowl(x, OPTIMUM if trial < 150 else moved), 0.002), 180)
    assert bowl(tuner.best, moved) < 0.05 * bowl(OPTIMUM, moved)


def test_probes_shrink_on_a_calm_plant_and_grow_when_it_moves():
    def optimum(trial):
        return OPTIMUM + 0.2 * np.sin(max(trial - 300, 0) / 25)

    applied = run(Tuner(CUBE), noisy(lambda x, trial: bowl(x, optimum(trial)), 0.002), 450)
    paid = np.array([bowl(x, optimum(trial)) for trial, x in enumerate(applied)])
    jitter = np.linalg.norm(np.diff(applied, 2, axis=0), axis=1)
    assert paid[150:300].max() < 0.05 * bowl(0.5)
    assert jitter[350:].mean() > 1.5 * jitter[200:300].mean()
    assert paid[350:].mean() < 0.015


def test_the_setting_follows_a_learned_context_at_once():
    weather = np.random.default_rng(1).uniform(-10, 10, 120)

    def plant(x, trial):
        return bowl(x, OPTIMUM + weather[trial] * np.array([0.02, -0.015, 0]))

    applied = run(Tuner(CUBE), noisy(plant, 0.001), 120, lambda trial: [weather[trial]])
    paid = [plant(x, trial) for trial, x in enumerate(applied)]
    assert np.mean(paid[80:]) < 0.1 * np.mean([plant(OPTIMUM, trial) for trial in range(120)])


def test_context_may_begin_late():
    tuner = Tuner(CUBE)
    run(tuner, lambda x, _: bowl(x), 40, lambda trial: [np.sin(trial)] if trial > 15 else None)
    assert bowl(tuner.best) < 0.01 * bowl(0.5)


def test_hints_save_trials_and_wrong_ones_are_overruled():
    sense, cost = rooms(12)

    def paid(hints):
        tuner = Tuner([(0, 1)] * 12, start=[0.4] * 12, cost=cost, hints=hints)
        return np.array([cost(sense(x), x) for x in run(tuner, noisy(sense, 0.1), 50)])

    right, none = paid([(i, i, 1) for i in range(12)]), paid([])
    assert right.sum() < 0.6 * none.sum()
    for wrong in ([(i, i, -1) for i in range(12)], [(i, 11 - i, 1) for i in range(12)]):
        assert paid(wrong)[-10:].mean() < 0.01 * none[0]


@pytest.mark.parametrize("lagging", ["state", "reading"])
def test_readings_that_carry_the_previous_setting_do_not_mislead(lagging):
    state, reading = np.full(3, 0.5), bowl(0.5)

    def plant(x, _):
        nonlocal state, reading
        state = 0.6 * state + 0.4 * x
        reading = 0.6 * reading + 0.4 * bowl(x)
        return bowl(state) if lagging == "state" else reading

    tuner = Tuner(CUBE, budget=80)
    run(tuner, noisy(plant, 0.001), 80)
    assert bowl(tuner.best) < 0.02 * bowl(0.5)


def test_a_region_that_fails_is_left_alone():
    tuner = Tuner(CUBE, budget=90)
    applied = run(tuner, lambda x, _: None if x[0] > 0.62 else bowl(x), 90)
    assert (applied[45:, 0] > 0.62).mean() < 0.35
    assert tuner.best[0] <= 0.62
    assert bowl(tuner.best) < 0.3 * bowl(0.5)


def test_a_limit_between_start_and_optimum_is_approached():
    tuner = Tuner(
        [(0, 1)] * 2,
        start=[0.1, 0.1],
        budget=60,
        cost=lambda y, x: -y[..., 0],
        limits=lambda y, x: y[..., 1:] - 1.2,
    )
    run(tuner, noisy(lambda x, _: np.array([x.sum(), x[0] + 2 * x[1]]), 0.005), 60)
    assert tuner.best @ [1, 2] <= 1.2
    assert tuner.best.sum() > 0.2 + 0.9 * 0.9


def test_coarse_knobs_with_short_steps_reach_the_best_legal_setting():
    tuner = Tuner([(0, 100)] * 2, start=[72, 20], budget=70, max_step=5, resolution=5)
    run(tuner, lambda x, _: bowl(x, [11, 64]), 70)
    assert tuner.best.tolist() == [10, 65]


def test_the_others_are_tuned_around_a_frozen_knob():
    tuner = Tuner([(0, 1)] * 2)
    tuner.freeze(0, 0.2)
    run(tuner, lambda x, _: (x[0] + x[1] - 0.9) ** 2, 30)
    assert tuner.best == pytest.approx([0.2, 0.7], abs=0.02)


def test_a_goal_of_one_sensor_is_tuned_like_a_lone_cost():
    alone, sensed = Tuner(CUBE), Tuner(CUBE, cost=lambda y, x: -y[..., 1])
    assert np.array_equal(
        run(alone, lambda x, _: bowl(x), 15), run(sensed, lambda x, _: [x[0], -bowl(x)], 15)
    )


def test_a_new_goal_is_met_without_new_trials():
    sense, _ = rooms(3)
    wanted = np.full(3, 20.0)
    tuner = Tuner(CUBE, cost=lambda y, x: ((y - wanted) ** 2).sum(-1))
    run(tuner, noisy(sense, 0.02), 30)
    wanted[:] = 18.5
    tuner.goal_changed()
    assert sense(tuner.best) == pytest.approx(wanted, abs=0.3)


@pytest.mark.parametrize(
    "cost",
    [
        lambda y, x: np.abs(y - 21).max(-1),
        lambda y, x: ((np.sqrt(y - 17) - 2) ** 2).sum(-1),
    ],
    ids=["kinked", "partly undefined"],
)
def test_awkward_costs(cost):
    sense, _ = rooms(3)
    tuner = Tuner(CUBE, budget=40, cost=cost)
    with np.errstate(invalid="ignore"):
        run(tuner, noisy(sense, 0.05), 40)
    assert sense(tuner.best) == pytest.approx(21, abs=0.15)


def test_past_data_gives_a_best_setting_and_a_bounded_state():
    rng, tuner = np.random.default_rng(0), Tuner(CUBE)
    for x in rng.random((20_000, 3)):
        tuner.tell(x, bowl(x) + 0.01 * rng.standard_normal())
    assert bowl(tuner.best) < 0.02 * bowl(0.5)
    assert len(json.dumps(tuner.state())) < 500_000


def test_the_state_stops_growing():
    tuner, measure, sizes = Tuner(CUBE), noisy(lambda x, _: bowl(x), 0.01), []
    for _ in range(2):
        run(tuner, measure, 350)
        sizes.append(len(json.dumps(tuner.state())))
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize(("knobs", "by_sensor"), [(3, True), (20, False)])
def test_a_restored_tuner_asks_the_same_and_estimates_leave_no_trace(knobs, by_sensor):
    sense, cost = rooms(knobs)

    def build():
        return Tuner([(0, 1)] * knobs, cost=cost if by_sensor else None)

    original, restored, rng = build(), build(), np.random.default_rng(0)
    for trial in range(45):
        state, restored = json.loads(json.dumps(restored.state())), build()
        restored.restore(state)
        assert np.isfinite(original.best).all()
        x = original.ask([trial // 10])
        assert np.array_equal(x, restored.ask([trial // 10]))
        readings = sense(x) + 0.1 * rng.standard_normal(knobs) + 30 * (trial == 20 or trial > 30)
        for tuner in (original, restored):
            tuner.tell(x, readings if by_sensor else cost(readings, x))


def test_hundreds_of_knobs_take_turns():
    sense, cost = rooms(240)
    tuner = Tuner([(0, 1)] * 240, start=[0.4] * 240, cost=cost, hints=[(i, i, 1) for i in range(240)])
    run(tuner, noisy(sense, 0.1), 30)
    assert cost(sense(tuner.best), 0) < 0.02 * cost(sense(np.full(240, 0.4)), 0)


def test_sensors_that_differ_in_noise_are_modelled_apart():
    def cost(y, x):
        return (y[..., :2] ** 2).sum(-1) + 1e-4 * y[..., 2] ** 2

    tuner, rng = Tuner(CUBE, budget=40, cost=cost), np.random.default_rng(0)
    run(tuner, lambda x, _: x - OPTIMUM + [1e-4, 1e-4, 0.3] * rng.standard_normal(3), 40)
    assert tuner.best[:2] == pytest.approx(OPTIMUM[:2], abs=3e-4)


def test_scouting_resumes_exactly():
    def valleys(x):
        return float(np.cos(14 * x).sum() + bowl(x, 0.8))

    original, restored = (Tuner([(0, 1)] * 2, start=[0.2, 0.2], budget=60) for _ in range(2))
    for _ in range(60):
        state, restored = json.loads(json.dumps(restored.state())), Tuner([(0, 1)] * 2, budget=60)
        restored.restore(state)
        x = original.ask()
        assert np.array_equal(x, restored.ask())
        for tuner in (original, restored):
            tuner.tell(x, valleys(x))
    assert valleys(original.best) < -1.5  # the first valley is at -1.34


@pytest.mark.parametrize(("period", "seed"), [(8, 0), (8, 1), (24, 1), (40, 1)])
def test_a_swing_of_the_weather_is_still_followed_when_only_calmed_readings_are_remembered(period, seed):
    sense, cost = rooms(6)

    def plant(x, trial):
        return sense(x) + 2 * np.sin(2 * np.pi * trial / period)

    applied = run(Tuner([(0, 1)] * 6, cost=cost, seed=seed), noisy(plant, 0.05, seed), 300)
    paid = np.array([cost(plant(x, trial), x) for trial, x in enumerate(applied)])[60:]
    ignoring_it = 2  # the swing's mean square
    assert paid.mean() < 0.2 * ignoring_it
    assert paid.max() < 2 * ignoring_it
