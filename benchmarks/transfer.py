"""`import` and `export` through the command line, from a hundred rows to a million: time and peak memory.

Beside them, Python's own csv module reading the same file into floats.
"""

import argparse
import csv
import os
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from trimtab.configs import presets

NAMES = [*(f"{vector}_{zone}" for vector in ("valves", "rooms") for zone in range(1, 7)), "power"]


def write_log(path: Path, rows: int, european: bool) -> None:
    rng, moment = np.random.default_rng(0), datetime(2020, 1, 13)
    dates = "%d.%m.%Y %H:%M:%S" if european else "%Y-%m-%dT%H:%M:%S"
    marks = str.maketrans(",.", ";," if european else ",.")
    with path.open("w") as file:
        file.write(",".join(["time", *NAMES]).translate(marks) + "\n")
        for _ in range(rows):
            moment += timedelta(minutes=1)
            cells = "".join(f",{value:.2f}" for value in rng.uniform(15, 25, len(NAMES)).tolist())
            file.write(moment.strftime(dates) + cells.translate(marks) + "\n")


def timed(*words: object) -> str:
    process = subprocess.Popen([sys.executable, "-m", "trimtab", *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def bare_reading(path: Path) -> str:
    began = time.process_time()
    with path.open() as file:
        next(file)
        for moment, *cells in csv.reader(file):
            datetime.fromisoformat(moment), list(map(float, cells))
    return f"{time.process_time() - began:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[100, 100_000, 1_000_000])
    print("| Rows | Import | With `;`, `,` and 13.01.2020 | Export | `csv` and `float` alone |")
    print("|---|---|---|---|---|")
    for rows in parser.parse_args().rows:
        with TemporaryDirectory() as name:
            folder = Path(name)
            rig, plain, european = folder / "rig.toml", folder / "plain.csv", folder / "european.csv"
            rig.write_text(presets.text("heating"), "utf-8")
            write_log(plain, rows, european=False)
            write_log(european, rows, european=True)
            figures = [
                timed("import", rig, plain),
                timed("import", rig, european, "--state", folder / "other"),
            ]
            print(
                f"| {rows:,}",
                *figures,
                timed("export", rig),
                f"{bare_reading(plain)} |",
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main()
