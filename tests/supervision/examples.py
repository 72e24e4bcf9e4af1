"""A status and a trial, as a run would give them."""

import numpy as np

from trimtab.controller.events import Trial

QUESTION = {
    "sensor": "liking",
    "trial": 4,
    "text": "How does it sound?",
    "choices": {"worse": -1, "better": 1},
}


def knob(low=0, high=100, **changes):
    return {"low": low, "high": high, "start": low, "resolution": 0, "unit": "%", "frozen": False} | changes


def status(**changes):
    return {
        "name": "hall",
        "state": "tuning",
        "reason": "settling",
        "since": 1e9,
        "time": 1e9 + 30,
        "latched": False,
        "trials": 3,
        "budget": 60,
        "next_trial_in": 600,
        "applied": {"valve": 40.0},
        "proposed": None,
        "best": {"valve": 55.0},
        "best_is_safe": True,
        "cost": 5.0,
        "start_cost": 8.0,
        "best_cost": 2.0,
        "best_uncertainty": 0.25,
        "gain": 6.0,
        "knobs": {"valve": knob()},
        "sensors": {"room": {"value": 20.5, "age": 3.0, "unit": "°C", "problem": None}},
        "limits": [{"limit": "room <= 30", "margin": 9.5}],
        "targets": {"comfort": 21.0},
        "links": {"broker": None},
        "questions": [],
    } | changes


def trial(number, cost=1.0, kind="probe"):
    return Trial(number, kind, 1e9 + number, number, np.array([number % 100.0]), np.array([20.5]), cost)
