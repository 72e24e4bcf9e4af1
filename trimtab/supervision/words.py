"""A status in words, for terminals and logs."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import chain

from trimtab.controller.events import Status, Trial

MOST_KNOBS = 8  # in a trial's line
UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def number(value: float | None, unit: str = "") -> str:
    if value is None or not math.isfinite(value):
        return "-"
    return (f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}") + (f" {unit}" if unit else "")


def span(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for unit, size in UNITS:
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def printable(text: str) -> str:
    """Reasons quote what devices sent, which must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def progress(status: Status) -> str:
    count = f"{status['trials']:,}" + (f" of {status['budget']:,}" if status["budget"] else "")
    wait = status["next_trial_in"]
    return count + (f", next in {span(wait)}" if wait is not None and wait >= 1 else "")


def costs(status: Status) -> str:
    doubt = f" ± {status['best_uncertainty']:.2g}" if status["best_uncertainty"] else ""
    text = f"start {number(status['start_cost'])}, latest {number(status['cost'])}, "
    text += f"best {number(status['best_cost'])}{doubt}"
    if not status["best_is_safe"] and status["trials"]:
        return f"{text}; no trial has kept the limits yet"
    return text if status["gain"] is None else f"{text}, estimated gain {number(status['gain'])}"


def goals(trial: Trial) -> str:
    if trial.goals is None:
        return f"cost {number(trial.cost)}"
    return f"goals {', '.join(map(number, trial.goals))}"


def trial_line(trial: Trial, knobs: Sequence[str]) -> str:
    outcome = f"failed: {trial.failure}" if trial.failure else goals(trial)
    again = "" if trial.kind == "probe" else f" (the {trial.kind} setting again)"
    lead, values = ("", trial.setting) if trial.proposed is None else ("would try ", trial.proposed)
    pairs = [f"{name}={number(value)}" for name, value in zip(knobs[:MOST_KNOBS], values, strict=False)]
    more = " ..." if len(knobs) > MOST_KNOBS else ""
    return f"trial {trial.number}{again}: {outcome}  {lead}{' '.join(pairs)}{more}"


def describe(status: Status, running: bool) -> str:
    lines = chain(_summary(status, running), _surroundings(status) if running else ())
    return "\n".join(printable(line).rstrip() for line in lines)


def _summary(status: Status, running: bool) -> Iterator[str]:
    yield f"{status['name']}: {status['state']}"
    since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(status["since"]))
    lasted = f" (for {span(status['time'] - status['since'])}, since {since})" if running else ""
    yield f"  {status['reason']}{lasted}"
    yield ""
    yield f"trials  {progress(status)}"
    yield f"cost    {costs(status)}"
    yield from _table(
        ("knob", "applied", "best", "start", ""),
        [
            (
                name,
                number(status["applied"].get(name), knob["unit"]),
                number(status["best"].get(name)),
                number(knob["start"]),
                "frozen" if knob["frozen"] else "",
            )
            for name, knob in status["knobs"].items()
        ],
    )


def _surroundings(status: Status) -> Iterator[str]:
    yield from _table(
        ("sensor", "value", "age", ""),
        [
            (
                name,
                number(sensor["value"], sensor["unit"]),
                span(sensor["age"]),
                sensor["problem"] or "",
            )
            for name, sensor in status["sensors"].items()
        ],
    )
    yield from _table(
        ("limit", "margin"), [(row["limit"], number(row["margin"])) for row in status["limits"]]
    )
    yield from _table(
        ("target", "value"), [(name, number(value)) for name, value in status["targets"].items()]
    )
    yield from _table(("link", ""), [(name, problem or "up") for name, problem in status["links"].items()])
    yield from _table(
        ("agent", "heard", ""),
        [
            (name, span(agent["age"]), agent["problem"] or "")
            for name, agent in status.get("agents", {}).items()
        ],
    )
    yield from _table(("question", ""), [(asked["sensor"], asked["text"]) for asked in status["questions"]])


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> Iterator[str]:
    if rows:
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        yield ""
        for row in (header, *rows):
            yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
