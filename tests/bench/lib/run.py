"""Time libtpool beside other pools.

Each contender for a row is a process that stays warm between its samples:
see measure.c. To add a pool in C or C++, see peer.h.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from select import select
from statistics import median

from rig import module_path

from ..chart import Bar, draw_chart
from ..options import Options
from ..report import Target, print_table, print_targets, spread
from .rows import FORK_JOIN, ROWS, SUBJECT, Contender, Row

# The collector with the best throughput, and a heap that never has to grow.
JAVA = ["java", "-XX:+UseParallelGC", "-Xms768m", "-Xmx768m", "-Xmn512m",
        "-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages"]
SECONDS = 0.1
ROUNDS = 5
NEAR = 0.2
PATIENCE = 20
ATTEMPTS = 3
# Java's compiler needs several passes to see every path.
JAVA_WARM_UP = 0.8

Sampler = Callable[[], float]


class NoFigure(Exception):
    """A contender hung or died. The argument is its command."""


@dataclass(frozen=True)
class Programs:
    native: list[str]
    java: list[str]


def _build(classes: str) -> Programs:
    folder = module_path().parents[2] / "tests/bench/lib"
    if subprocess.call(["make", "-s", "-C", folder, "measure"]) != 0:
        sys.exit("The peers did not build: ./bootstrap bench installs them")
    subprocess.run(
        ["javac", "-d", classes, *Path(__file__).parent.glob("*.java")],
        check=True)
    return Programs([str(folder / "measure")],
                    [*JAVA, "-cp", classes, "Measure"])


@contextmanager
def _started(command: list[str]) -> Iterator[Sampler]:
    with subprocess.Popen(command, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as process:
        def sample() -> float:
            print(SECONDS, file=process.stdin, flush=True)
            ready, _, _ = select([process.stdout], [], [], PATIENCE)
            line = ready[0].readline() if ready else ""
            if not line:
                raise NoFigure(command)
            return float(line)

        try:
            yield sample
        finally:
            process.terminate()


def _warm_up(sample: Sampler, seconds: float) -> None:
    until = time.monotonic() + seconds
    sample()
    while time.monotonic() < until:
        sample()


def _sample(row: Row, programs: Programs,
            rounds: int) -> dict[Contender, list[float]]:
    """Figures from one process for each contender, which take turns."""
    samplers = {}
    with ExitStack() as stack:
        for each in (SUBJECT, *row.others):
            samplers[each] = stack.enter_context(_started([
                *(programs.java if each.in_java else programs.native),
                each.key, each.prefix + row.work,
                *map(str, (row.producers, row.workers, row.items))]))
            if not row.fresh:
                _warm_up(samplers[each], JAVA_WARM_UP if each.in_java else 0)
        figures: dict[Contender, list[float]] = {each: [] for each in samplers}
        for _ in range(1 if row.fresh else rounds):
            for each, sample in samplers.items():
                figures[each].append(sample())
    return figures


def _sample_or_repeat(row: Row, programs: Programs,
                      rounds: int) -> dict[Contender, list[float]]:
    """ForkJoinPool now and then strands tasks beside an idle worker."""
    for _ in range(ATTEMPTS):
        try:
            return _sample(row, programs, rounds)
        except NoFigure as error:
            command, = error.args
            print(f"No figure from {' '.join(command)}", file=sys.stderr)
            if FORK_JOIN.key not in command:
                break
    sys.exit(f"Cannot measure: {row.title}")


def _merit(row: Row, figure: float) -> float:
    return 1 / figure if row.lower_is_better else figure


def _rank(
    row: Row, figures: dict[Contender, list[float]],
) -> tuple[dict[Contender, float], Contender]:
    """Each contender's merit, and the best rival."""
    merits = {each: _merit(row, median(values))
              for each, values in figures.items()}
    return merits, max((each for each in merits if each.is_rival),
                       key=merits.__getitem__)


def _settle(row: Row, programs: Programs,
            short: bool) -> dict[Contender, list[float]]:
    """A ratio near its target, on either side, calls for two more sets."""
    figures = _sample_or_repeat(row, programs, 3 if short else ROUNDS)
    merits, best = _rank(row, figures)
    near = abs(merits[SUBJECT] / merits[best] / row.target - 1) < NEAR
    for _ in range(2 if near and not short else 0):
        for each, more in _sample_or_repeat(row, programs, ROUNDS).items():
            figures[each] += more
    return figures


def _judge(row: Row,
           figures: dict[Contender, list[float]]) -> tuple[Target, Bar]:
    merits, best = _rank(row, figures)
    print_table(
        [(row.title, f"{row.unit}, median (range)", f"To {best.name}")]
        + [(each.name, spread(values, ".2f"),
            f"{merits[each] / merits[best]:.2f}x")
           for each, values in figures.items()])
    bar = Bar(row.title, merits[SUBJECT] / merits[best],
              _merit(row, row.target) / merits[best] if row.absolute
              else row.target)
    wanted = (f"{row.target:g} {row.unit}" if row.absolute
              else f"{row.target:.2g}x")
    measured = (f"{median(figures[SUBJECT]):.2f} {row.unit}, "
                f"{bar.ratio:.2f}x {best.name}")
    return Target(row.title, measured, wanted, bar.ratio >= bar.target), bar


def run(options: Options) -> bool:
    rows = [row for row in ROWS
            if all(text in row.title for text in options.only)]
    if not rows:
        sys.exit(f"No row's name holds all of {options.only}")
    with tempfile.TemporaryDirectory() as classes:
        programs = _build(classes)
        verdicts = [_judge(row, _settle(row, programs, options.short))
                    for row in rows]
    if options.charts:
        draw_chart(options.charts / "library.svg",
                   "libtpool, as a multiple of the best rival",
                   [bar for _, bar in verdicts])
    return print_targets([target for target, _ in verdicts])
