"""Draws each task's score beside its best peer's."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.arena.scoring import Result


def draw(results: dict[str, Result], method: str, path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.32 * len(results)), layout="constrained")
    axes = figure.subplots()
    rows, (ours, theirs, peers) = range(len(results)), zip(*results.values(), strict=True)
    axes.hlines(rows, ours, theirs, color="0.8", zorder=1)
    axes.scatter(ours, rows, color="tab:blue", label=f"trimtab {method}")
    axes.scatter(theirs, rows, color="tab:orange", marker="s", label="the best peer on this task")
    for row, mine, its, peer in zip(rows, ours, theirs, peers, strict=True):
        label = f"{its / mine:.1f}× over {peer.partition(':')[0]}"
        axes.annotate(label, (max(mine, its), row), xytext=(8, -3), textcoords="offset points", fontsize=8)
    axes.set(xscale="log", xlim=(3e-4, 1.5), ylim=(len(results) - 0.4, -0.6))
    axes.set_xlabel("cost above the optimum, as a share of the untuned excess (lower is better)")
    axes.set_yticks(rows, list(results))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)
