"""What the model learns about a plant besides its values: scales, noise, drift and lag."""

import numpy as np

from trimtab.controller.arrays import Array
from trimtab.controller.methods.auto.trials import ECHO_POLES

TYPICAL_MOVE = 0.2  # per knob, from the start to the optimum; the metric makes this distance 1
MOST_MIXED_KNOBS = 24  # with more, trials are too few to learn how knobs mix
P = dict(
    lead=(0, 0.01),
    slead=(0, 0.01),
    linear=(1, 1.5),
    floor=0.2,
    slinear=(4, 0.3),
    bowl=(0.1, 0.1),
    quadratic=(0.5, 0.1),
    smooth=(1.0, 2.5),
    rough=(0.003, 3.0),
    length=(2.5, 0.7),
    ratio=(0.2, 0.5),
    noise=(3e-4, 3.0),
    wnoise=(1e-5, 3.0),
    level=(0.3, 2.5),
    walk=(1e-6, 3.0),
    tilt=(0.5, 2.0),
    morph=(0.03, 2.5),
    pace=(75, 1.0),
    spread=0.5,
    mixing=0.45,
    pit=(1.0, 1.5),
    peak=(1.0, 1.5),
    lag=(0.004, 2.0),
    mixpow=0.7,
    calm=1e-4,
    squad=(0.5, 2.0),
)


class Prior:
    """Independent Gaussians. A vector of standard scores, all 0 at first, stands for the hyperparameters."""

    def __init__(self, knobs: int, contexts: int, lone: bool, tracking: bool) -> None:
        self.knobs, self.contexts, self.lone = knobs, contexts, lone
        share = 1 / knobs  # terms that grow with each knob are shared out among them
        drift = 1.0 if tracking else P["calm"]

        def p(name, k=1.0):
            return (P[name][0] * k, P[name][1])

        positive = {  # name: median, and standard deviation of the logarithm
            "lead": (1.0, P["lead"][1])
            if lone
            else (4 * np.sqrt(share) * np.sqrt(knobs) * np.exp(P["slead"][0]), P["slead"][1]),
            "linear": p("linear" if lone else "slinear", share),
            "bowl": p("bowl", 1 if lone else share * 0.3),
            "quadratic": p("quadratic" if lone else "squad", share),
            "smooth": p("smooth", share),
            "rough": p("rough", share),
            "length": p("length"),
            "ratio": p("ratio"),
            "context": (1.0, 2.5),
            "noise": p("noise"),
            "warped_noise": p("wnoise"),
            "level": p("level", drift),
            "walk": p("walk", drift**0.5),
            "tilt": p("tilt", drift * share),
            "morph": p("morph", drift * share),
            "level_time": p("pace"),
            "shape_time": p("pace"),
            "level_jump": (1.0, 2.0),
            "shape_jump": (0.3, 2.5),
        }
        self.names = list(positive)
        mixed = knobs if knobs <= MOST_MIXED_KNOBS else 0
        medians, widths = np.array(list(positive.values())).T
        blocks = {  # name: mean and standard deviation of each member
            "positive": (np.log(medians), widths),
            "warp": (np.log([P["pit"][0], P["peak"][0]]), np.array([P["pit"][1], P["peak"][1]])),
            "lag": (np.full(len(ECHO_POLES), np.log(P["lag"][0])), P["lag"][1]),
            "stretch": (np.zeros(knobs), P["spread"]),
            "mixing": (
                np.zeros(mixed * mixed),
                P["mixing"] * np.sqrt(2 * share) * min(1, 5 * share) ** P["mixpow"],
            ),
            "relevance": (np.full(contexts, -1.5), 1.0),
            "shift": (np.zeros(contexts * knobs), 0.5 * np.sqrt(share)),
        }
        self.mean = np.concatenate([mean for mean, _ in blocks.values()])
        self.width = np.concatenate([np.broadcast_to(width, len(mean)) for mean, width in blocks.values()])
        ends = np.cumsum([len(mean) for mean, _ in blocks.values()])
        self.at = {
            name: slice(end - len(blocks[name][0]), end) for name, end in zip(blocks, ends, strict=True)
        }


prior_for = Prior


class Hyper:
    """One setting of the hyperparameters, unpacked."""

    def __init__(self, prior: Prior, scores: Array) -> None:
        self.prior = prior
        values, at, knobs = prior.mean + prior.width * scores, prior.at, prior.knobs
        self.of = dict(zip(prior.names, np.exp(values[at["positive"]]).tolist(), strict=True))
        self.floor = P["floor"] / knobs
        self.of["linear"] += self.floor
        self.warp, odds = values[at["warp"]], np.exp(values[at["lag"]])
        self.lag = odds / (1 + odds.sum())
        self.stretch = np.exp(values[at["stretch"]]) / (TYPICAL_MOVE * np.sqrt(knobs))
        self.relevance = np.exp(values[at["relevance"]])
        self.shift = values[at["shift"]].reshape(prior.contexts, knobs)
        self.mixing: Array | None = None
        if (mixing := values[at["mixing"]]).size:
            mixing = mixing.reshape(knobs, knobs)
            self._rates, self._axes = np.linalg.eigh((mixing + mixing.T) / 2)
            self.mixing = (self._axes * np.exp(self._rates)) @ self._axes.T

    def place(self, inputs: Array) -> Array:
        """Maps inputs to the space in which the plant varies alike in every direction."""
        knobs = self.prior.knobs
        placed = inputs[:, :knobs] * self.stretch
        if self.mixing is not None:
            placed = placed @ self.mixing
        if not self.prior.contexts:
            return placed
        context = inputs[:, knobs:]
        return np.hstack([placed + context @ self.shift, context * self.relevance])

    def pull_back(self, inputs: Array, by_place: Array, gradient: Array) -> Array:
        """The chain rule through `place`: fills in the metric's gradient, and returns that of the inputs."""
        knobs, at = self.prior.knobs, self.prior.at
        stretched, context = inputs[:, :knobs] * self.stretch, inputs[:, knobs:]
        by_knob, by_context = by_place[:, :knobs], by_place[:, knobs:]
        by_stretched = by_knob
        if self.mixing is not None:
            by_stretched = by_knob @ self.mixing
            # The derivative of a symmetric matrix's exponential, by Daleckii and Krein.
            half = (self._rates[:, None] - self._rates) / 2 + 1e-12
            slopes = np.exp(self._rates + half) * np.sinh(half) / half
            turned = (stretched @ self._axes).T @ (by_knob @ self._axes)
            gradient[at["mixing"]] = (self._axes @ (slopes * (turned + turned.T) / 2) @ self._axes.T).ravel()
        gradient[at["stretch"]] = (stretched * by_stretched).sum(0)
        gradient[at["shift"]] = (context.T @ by_knob).ravel()
        gradient[at["relevance"]] = (context * by_context).sum(0) * self.relevance
        return np.hstack([by_stretched * self.stretch, by_knob @ self.shift.T + by_context * self.relevance])
