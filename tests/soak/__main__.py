"""Runs a trial on each MPM at once, and reports."""
import argparse
import contextlib
import random
import sys
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from bench.report import print_table, print_targets
from bench.signals import unwind_on_signals
from rig import Backend

from .books import COUNTERS
from .server import Server
from .trial import Trial

VISITORS = {"event": 32, "worker": 6, "prefork": 6}
UPSETS = {"end_backend": "backend deaths", "reload": "reloads",
          "kill": "killed children", "restart": "hard restarts"}


def report(trials: list[Trial]) -> None:
    rows = {"requests": "requests", **COUNTERS,
            "unread": "not read, as the connection was closing",
            "cut": "cut off by the backend or mod_http2",
            "excused": "cut off in a child that died"}
    print_table([
        ["", *(trial.server.mpm for trial in trials)],
        *([label, *(f"{trial.books.totals[key]:,}" for trial in trials)]
          for key, label in rows.items()
          if any(trial.books.totals[key] for trial in trials)),
        *([label, *(f"{trial.upsets[key]:,}" for trial in trials)]
          for key, label in UPSETS.items())])


def soak(mpms: list[str], minutes: float, seed: int) -> bool:
    cancel = threading.Event()
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        backend = stack.enter_context(Backend(record=False))
        trials = []
        for mpm in mpms:
            stack.enter_context(server := Server(mpm, backend))
            trials.append(Trial(server, VISITORS[mpm], seed, cancel))
        threads = stack.enter_context(ThreadPoolExecutor(len(trials)))
        stack.callback(cancel.set)
        runs = [threads.submit(trial.run, minutes * 60) for trial in trials]
        while True:
            done, running = wait(runs, 60, FIRST_EXCEPTION)
            for run in done:
                run.result()
            if not running:
                break
            print(f"{(time.monotonic() - began) / 60:.0f} min, audited:",
                  ", ".join(f"{trial.books.totals['requests']:,} on "
                            f"{trial.server.mpm}" for trial in trials))
    report(trials)
    print("\nClients, access logs and counters agree, and no child crashed.")
    return print_targets([target for run in runs for target in run.result()])


def main() -> None:
    parser = argparse.ArgumentParser(prog="./bootstrap soak")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6),
                        help="fixes the choices of clients, not their timing")
    parser.add_argument("--mpm", action="append", choices=VISITORS,
                        help="only this one; by default, all at once")
    args = parser.parse_args()
    unwind_on_signals()
    print(f"Soaking for {args.minutes:g} minutes, with seed {args.seed}")
    if not soak(args.mpm or [*VISITORS], args.minutes, args.seed):
        sys.exit("\nSomething grew.")


if __name__ == "__main__":
    main()
