"""How well a setting of the hyperparameters explains the trials, and which way to change it."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from trimtab.controller.arrays import Array, Indices
from trimtab.controller.methods.auto.hyper import Hyper
from trimtab.controller.methods.auto.trials import Trials
from trimtab.controller.methods.auto.warp import Warp

OFFSET = 30.0  # prior variance of a sensor's constant
JITTER = 1e-11
LEAD_SPREAD = 0.4  # how much the gains of sensors on their main knobs differ


class Matern:
    """The Matérn 5/2 correlation at some distances, and its derivatives by their squares."""

    def __init__(self, distance: Array, length: float) -> None:
        self.rate = np.sqrt(5) / length
        self.r = distance * self.rate
        self.decay = np.exp(-np.minimum(self.r, 60))  # subnormal numbers are slow
        self.near = (1 + self.r) * self.decay
        self.value = self.near + self.r * self.r * self.decay / 3

    @property
    def slope(self) -> Array:
        return self.near * (-(self.rate**2) / 6)

    @property
    def bend(self) -> Array:
        return self.decay * (self.rate**4 / 12)

    def by_log_length(self, weights: Array) -> float:
        return np.vdot(weights * self.near, self.r * self.r) / 3


class Sample:
    """Trials as the model sees them, with all that no hyperparameter changes."""

    def __init__(self, trials: Trials, columns: Indices, wiring: Array, jumps: Array, now: float) -> None:
        self.wiring, self.repeats = wiring.astype(float), trials.repeats
        self.centre, self.unit = trials.inputs.mean(0), np.ones(trials.inputs.shape[1])
        context = trials.inputs[:, len(wiring) :]
        self.unit[len(wiring) :] = context.std(0) + 1e-3 * np.abs(context).max(0) + 1e-100
        self.inputs, self.echoes = (trials.inputs - self.centre) / self.unit, trials.echoes / self.unit
        self.values = trials.values[:, columns]
        # The warp's slope counts only between the extremes, which could otherwise earn it any likelihood.
        self.inside = np.ones(trials.rows)
        if trials.rows > 2:
            self.inside[[self.values[:, -1].argmin(), self.values[:, -1].argmax()]] = 0
        self.inside *= (trials.rows - 1) / self.inside.sum()
        self.age = now - trials.clock
        self.apart = np.abs(self.age[:, None] - self.age)
        self.both_aged = np.minimum(self.age[:, None], self.age)
        since = len(jumps) - np.searchsorted(jumps, trials.clock, side="right")
        self.same_past = np.minimum(since[:, None], since).astype(float) if since.any() else None


def profile(yy, yp, pp, lead, spread, count):
    """The best inverse scale of each sensor, and its misfit there, from products under the inverse kernel."""
    damp = 1 / (1 + spread * pp)
    yy, yp = np.maximum(yy - spread * damp * yp * yp, 1e-300), lead * yp * damp
    free = max(count - 1, 1)
    sharp = (yp + np.sqrt(yp * yp + 4 * free * yy)) / (2 * yy)
    misfit = (yy * sharp**2 + lead**2 * pp * damp - np.log(damp)) / 2 - yp * sharp - free * np.log(sharp)
    return sharp, misfit


class Evidence:
    def __init__(self, sample: Sample, hyper: Hyper) -> None:
        self.sample, self.hyper = sample, hyper
        of, prior = hyper.of, hyper.prior
        count = len(sample.age)
        self.inputs = sample.inputs + hyper.lag @ sample.echoes
        self.places = places = hyper.place(self.inputs)
        self.inner = inner = places @ places.T
        square = inner.diagonal()
        distance = np.sqrt(np.maximum(square[:, None] + square - 2 * inner, 0))
        self.bowl = (places[:, : prior.knobs] ** 2).sum(1)
        self.smooth = Matern(distance, of["length"])
        self.rough = Matern(distance, of["length"] * of["ratio"])
        self.level = Matern(sample.apart, of["level_time"])
        self.shape = Matern(sample.apart, of["shape_time"])
        self.of_inner = of["linear"] + of["tilt"] * self.shape.value
        self.of_smooth = of["smooth"] + of["morph"] * self.shape.value
        kernel = OFFSET + of["level"] * self.level.value + of["walk"] * sample.both_aged
        if sample.same_past is not None:
            kernel += of["level_jump"] * sample.same_past
            self.of_inner += of["shape_jump"] * of["linear"] * sample.same_past
            self.of_smooth += of["shape_jump"] * of["smooth"] * sample.same_past
        kernel += (self.of_inner + of["quadratic"] * inner) * inner
        kernel += self.of_smooth * self.smooth.value + of["rough"] * self.rough.value
        kernel += np.outer(of["bowl"] * self.bowl, self.bowl)
        self.context = self.inputs[:, prior.knobs :]
        if prior.contexts:
            kernel += of["context"] * self.context @ self.context.T
        self.warp = None
        if prior.lone:
            self.warp = Warp(sample.values, hyper.warp)
            targets, slope = self.warp.forward(sample.values)
            self.steep = slope[:, 0] ** 2
            self.leads, self.spread = self.bowl[:, None], 0.0
        else:
            targets, self.steep = sample.values, np.ones(count)
            self.leads = self.inputs[:, : prior.knobs] @ sample.wiring
            self.spread = (LEAD_SPREAD * of["lead"]) ** 2
        self.middle = targets.mean(0)
        self.targets = targets - self.middle
        self.noise = of["noise"] * self.steep / sample.repeats + of["warped_noise"]
        kernel.flat[:: count + 1] += self.noise + JITTER * kernel.diagonal().max()
        root, failed = lapack.dpotrf(kernel.T, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError
        log_root = np.log(root.diagonal()).sum()
        self.whiten = whiten = lapack.dtrtri(root, lower=1, overwrite_c=1)[0]
        self.white_targets, self.white_leads = y, p = whiten @ self.targets, whiten @ self.leads
        self.live = np.ptp(targets, axis=0) > 0
        self.yy, yp, self.pp = np.where(self.live, (y * y).sum(0), 1), (y * p).sum(0), (p * p).sum(0)
        self.sharp, misfits = profile(self.yy, yp, self.pp, of["lead"], self.spread, count)
        self.slack = self.spread / (1 + self.spread * self.pp)
        self.gains = (of["lead"] + self.slack * (self.sharp * yp - of["lead"] * self.pp)) * self.live
        self.white_errors = y * self.sharp - p * self.gains
        self.weights = whiten.T @ self.white_errors
        self.misfit = (
            misfits @ self.live + self.live.sum() * log_root - np.log(self.steep) @ sample.inside / 2
        )

    @cached_property
    def precision(self) -> Array:
        return self.whiten.T @ self.whiten

    def gradient(self) -> Array:
        """Of the misfit, by the hyperparameters' standard scores."""
        sample, hyper, weights = self.sample, self.hyper, self.weights
        of, prior, inner, places = hyper.of, hyper.prior, self.inner, self.places
        slack = self.slack * self.live
        solved_leads = self.whiten.T @ self.white_leads
        both = np.hstack([weights, solved_leads * np.sqrt(slack)])
        by_kernel = (self.live.sum() * self.precision - both @ both.T.copy()) / 2
        on_inner, on_smooth = by_kernel * inner, by_kernel * self.smooth.value
        on_bowl, on_context = by_kernel @ self.bowl, by_kernel @ self.context
        pull = (self.leads * weights).sum(0)
        by_noise = by_kernel.diagonal()
        by = {
            "linear": on_inner.sum(),
            "quadratic": np.vdot(on_inner, inner),
            "smooth": on_smooth.sum(),
            "rough": np.vdot(by_kernel, self.rough.value),
            "bowl": self.bowl @ on_bowl,
            "context": np.vdot(self.context, on_context),
            "level": np.vdot(by_kernel, self.level.value),
            "walk": np.vdot(by_kernel, sample.both_aged),
            "tilt": np.vdot(on_inner, self.shape.value),
            "morph": np.vdot(on_smooth, self.shape.value),
            "noise": by_noise @ (self.steep / sample.repeats),
            "warped_noise": by_noise.sum(),
            "lead": -pull.sum(),
        }
        by = {name: slope * of[name] for name, slope in by.items()}
        by["lead"] += slack @ self.pp - self.spread * pull @ pull
        if sample.same_past is not None:
            by["level_jump"] = of["level_jump"] * np.vdot(by_kernel, sample.same_past)
            linear = of["shape_jump"] * of["linear"] * np.vdot(on_inner, sample.same_past)
            smooth = of["shape_jump"] * of["smooth"] * np.vdot(on_smooth, sample.same_past)
            by["shape_jump"] = linear + smooth
            by["linear"] += linear
            by["smooth"] += smooth
        by["linear"] *= 1 - hyper.floor / of["linear"]
        of_smooth = by_kernel * self.of_smooth
        by["ratio"] = of["rough"] * self.rough.by_log_length(by_kernel)
        by["length"] = by["ratio"] + self.smooth.by_log_length(of_smooth)
        by["level_time"] = of["level"] * self.level.by_log_length(by_kernel)
        by["shape_time"] = self.shape.by_log_length(of["tilt"] * on_inner + of["morph"] * on_smooth)
        gradient = np.zeros(len(prior.mean))
        gradient[prior.at["positive"]] = [by.get(name, 0.0) for name in prior.names]

        by_square = of_smooth * self.smooth.slope + of["rough"] * by_kernel * self.rough.slope
        by_inner = by_kernel * self.of_inner + 2 * of["quadratic"] * on_inner - 2 * by_square
        by_place = 2 * by_inner @ places + 4 * by_square.sum(1)[:, None] * places
        by_leads = solved_leads * slack - weights * self.gains
        by_bowl = 2 * of["bowl"] * on_bowl + (by_leads[:, 0] if prior.lone else 0)
        by_place[:, : prior.knobs] += 2 * by_bowl[:, None] * places[:, : prior.knobs]
        by_input = hyper.pull_back(self.inputs, by_place, gradient)
        by_input[:, prior.knobs :] += 2 * of["context"] * on_context
        if prior.lone:
            by_target = (weights[:, 0] - weights.mean()) * self.sharp
            by_steep = of["noise"] * by_noise / sample.repeats - 0.5 * sample.inside / self.steep
            for axis, nudge in enumerate(1e-6 * np.eye(2)):
                targets, slope = Warp(sample.values, hyper.warp + nudge).forward(sample.values[:, 0])
                change = by_target @ (targets - self.targets[:, 0]) + by_steep @ (slope**2 - self.steep)
                gradient[prior.at["warp"]][axis] = change / 1e-6
        else:
            by_input[:, : prior.knobs] += by_leads @ sample.wiring.T
        by_lag = np.einsum("tpi,ti->p", sample.echoes, by_input)
        gradient[prior.at["lag"]] = hyper.lag * (by_lag - by_lag @ hyper.lag)
        return gradient * prior.width
