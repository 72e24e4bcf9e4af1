import numpy as np


def drive(tuner, measure, trials):
    """Runs the trials, and returns the settings asked."""
    asked = []
    for _ in range(trials):
        asked.append(tuner.ask())
        tuner.tell(asked[-1], measure(asked[-1]))
    return np.array(asked)
