"""The cost over the knobs as the model expects it, in the present context."""

import numpy as np

from trimtab.controller.arrays import Array, Indices
from trimtab.controller.methods.auto.model import Model
from trimtab.controller.methods.auto.posterior import Forecast, Posterior
from trimtab.controller.methods.auto.subject import price


class Landscape:
    """Its costs are in the user's units when sensors are modelled, and warped when the cost is."""

    def __init__(self, model: Model, context: Array, free: Indices) -> None:
        assert model.evidence and model.trials
        self.model, self.region, self.free = model, model.problem.region, free
        self.posterior = Posterior(model.evidence)
        knobs, latest = model.problem.knobs, model.trials.inputs[-1]
        self.context = context if len(context) == len(latest) - knobs else latest[knobs:]
        # A context far beyond those seen is met only part of the way, until a trial has been made in it.
        sample = model.evidence.sample
        seen, margin = model.trials.inputs[:, knobs:], 2 * sample.unit[knobs:]
        self.context = np.clip(self.context, seen.min(0) - margin, seen.max(0) + margin)
        moves = np.zeros((len(free), len(latest)))
        moves[np.arange(len(free)), free] = 1
        self.axes = model.evidence.hyper.place(moves)  # where a unit move of each free knob leads
        self.metric = self.axes @ self.axes.T
        self._readings = model.trials.values[-1, :-1]

    def moved(self, point: Array, steps: Array) -> Array:
        """`point` after each of some steps of the free knobs."""
        points = np.tile(point, (len(steps), 1))
        points[:, self.free] += steps
        return points

    def forecast(self, points: Array, context: Array | None = None) -> Forecast:
        if len(self.context):
            context = self.context if context is None else context
            points = np.hstack([points, np.tile(context, (len(points), 1))])
        return Forecast(self.posterior, points)

    def price(self, modelled: Array, points: Array) -> Array:
        if self.model.lone:
            return modelled[:, 0]
        readings = modelled
        if modelled.shape[1] < len(self._readings):
            readings = np.tile(self._readings, (len(modelled), 1))
            readings[:, self.model.sensors] = modelled
        assert self.model.problem.cost
        return price(self.model.problem.cost, readings, points)

    def expected(self, points: Array, risk: float) -> tuple[Array, Forecast]:
        """`risk` is what a unit of variance in the readings adds to the cost, on average."""
        forecast = self.forecast(points)
        costs = self.price(forecast.mean, points)
        return (costs + risk * forecast.variance if risk else costs), forecast
