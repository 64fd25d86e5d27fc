#!/usr/bin/python3
"""Time libtpool beside other pools, and fail if it misses a target.

A contender is a command that takes WORK PRODUCERS WORKERS MILLISECONDS and
prints one figure. To add one in C, see peer.h; to add a work, see measure.c.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1]))

from bench.report import (  # noqa: E402
    Target, print_table, print_targets, spread)

SUBJECT = "libtpool"


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    work: str
    producers: int
    workers: int
    target: float
    lower_is_better: bool = False


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    is_peer: bool = True


ROWS = [
    Row("Empty tasks, 1 producer, 2 workers", "M/s", "empty", 1, 2, 3),
    Row("Empty tasks, 4 producers, 8 workers", "M/s", "empty", 4, 8, 2),
    Row("Submit and wait, 2 workers, p50", "us", "round-trip", 1, 2, 5, True),
]


def contenders(build: Path, classes: str) -> list[Contender]:
    measure = build.resolve() / "tests/bench/lib/measure"
    if not measure.exists():
        sys.exit(f"{measure} is not built: it needs GLib's headers")
    subprocess.run(["javac", "-d", classes, HERE / "Peer.java"], check=True)
    return [
        Contender(SUBJECT, [str(measure), "tpool"], False),
        Contender(f"{SUBJECT}, unbounded",
                  [str(measure), "tpool-unbounded"], False),
        Contender("ThreadPoolExecutor", ["java", "-cp", classes, "Peer"]),
        Contender("GThreadPool", [str(measure), "glib"]),
        Contender("apr_thread_pool", [str(measure), "apr"]),
    ]


def sample(contender: Contender, row: Row, milliseconds: int) -> float:
    arguments = [row.work, row.producers, row.workers, milliseconds]
    return float(subprocess.check_output(
        [*contender.command, *map(str, arguments)], timeout=120))


def run_row(row: Row, field: list[Contender], rounds: int,
            milliseconds: int) -> Target:
    figures: dict[str, list[float]] = {each.name: [] for each in field}
    for _ in range(rounds):
        for each in field:
            figures[each.name].append(sample(each, row, milliseconds))

    def merit(name: str) -> float:
        middle = median(figures[name])
        return 1 / middle if row.lower_is_better else middle

    best = max((each.name for each in field if each.is_peer), key=merit)
    print_table(
        [(row.title, f"{row.unit}, median (range)", "To the best peer")]
        + [(name, spread(values, ".2f"), f"{merit(name) / merit(best):.2f}x")
           for name, values in figures.items()])
    ratio = merit(SUBJECT) / merit(best)
    return Target(row.title, f"{ratio:.2f}x {best}", f"{row.target:g}x",
                  ratio >= row.target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, metavar="BUILD_DIR")
    parser.add_argument("--short", action="store_true",
                        help="the same workloads, for less time")
    args = parser.parse_args()
    rounds, milliseconds = (3, 200) if args.short else (7, 500)
    with tempfile.TemporaryDirectory() as classes:
        field = contenders(args.build, classes)
        targets = [run_row(row, field, rounds, milliseconds) for row in ROWS]
    sys.exit(0 if print_targets(targets) else 1)


if __name__ == "__main__":
    main()
