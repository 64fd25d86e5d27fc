"""./bootstrap bench: run benchmarks, and fail if one misses a target."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from . import (advice, flood, handover, million, overhead, overload, scale,
               scrape, slow)
from .lib import run as library
from .options import Options
from .signals import unwind_on_signals

BENCHMARKS: dict[str, Callable[[Options], bool]] = {
    "lib": library.run,
    "advice": advice.run,
    "flood": flood.run,
    "million": million.run,
    "overhead": overhead.run,
    "overload": overload.run,
    "scale": scale.run,
    "scrape": scrape.run,
    "slow": slow.run,
    "handover": handover.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./bootstrap bench")
    parser.add_argument("names", nargs="*", metavar="NAME",
                        help=f"{', '.join(BENCHMARKS)}; by default, all")
    parser.add_argument("--short", action="store_true",
                        help="the same workloads, for less time")
    parser.add_argument("--only", action="append", default=[], metavar="TEXT",
                        help="only the cases whose names hold TEXT")
    parser.add_argument("--charts", type=Path, metavar="FOLDER",
                        help="draw the results there, as SVG")
    args = parser.parse_intermixed_args()
    for name in args.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark '{name}': "
                         f"choose from {', '.join(BENCHMARKS)}")

    unwind_on_signals()
    missed = []
    for name in args.names or BENCHMARKS:
        print(f"\n== {name}\n")
        if not BENCHMARKS[name](Options(args.short, args.only, args.charts)):
            missed.append(name)
    if missed:
        sys.exit(f"\nMissed a target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
