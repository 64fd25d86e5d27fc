"""Useful work under overload, beside a FIFO pool, HAProxy and mod_qos.

The load mostly sleeps, so the rivals of a case run at the same time, each with
its own backend and the same arrivals.
"""

import contextlib
import gc
import math
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import quantiles
from typing import TypeVar

from .arrivals import Outcome, offer, poisson
from .options import Options
from .overload_backend import LimitedBackend, Run
from .overload_rivals import Rival, haproxy, mod_qos, pool
from .report import Target, print_table, print_targets

T = TypeVar("T")

SERVICE = 0.2
PLACES = 10
CAPACITY = PLACES / SERVICE
TARGET = f"/app/?work={SERVICE}"
PATIENCE = 1
NEVER = 30
WARM_UP = 3
BURST = 200
TO_FOLLOW = 10


@dataclass(frozen=True)
class Lane:
    port: int
    backend: LimitedBackend


@contextlib.contextmanager
def _lanes(rivals: Mapping[str, Rival], capacity: int = PLACES,
           power: int = 1) -> Iterator[dict[str, Lane]]:
    with contextlib.ExitStack() as stack:
        # A collection would stall every client and backend at once.
        gc.disable()
        stack.callback(gc.enable)
        lanes = {}
        for name, rival in rivals.items():
            backend = LimitedBackend(capacity, power)
            stack.enter_context(backend)
            server = rival(backend)
            stack.enter_context(server)
            lanes[name] = Lane(server.port, backend)
        yield lanes


def _race(lanes: Mapping[str, Lane],
          load: Callable[[Lane], T]) -> dict[str, T]:
    with ThreadPoolExecutor(len(lanes)) as threads:
        return dict(zip(lanes, threads.map(load, lanes.values())))


def _lost(outcomes: Sequence[Outcome]) -> int:
    return sum(outcome.status != 200 for outcome in outcomes)


def _in_time(lane: Lane, seconds: int, give_up: float) -> float:
    """Answers in time at three times capacity, as a share of capacity."""
    times = poisson([(3 * CAPACITY, WARM_UP + seconds)], seed=1)
    return sum(
        outcome.status == 200 and outcome.latency <= PATIENCE
        and WARM_UP <= outcome.due + outcome.latency < WARM_UP + seconds
        for outcome in offer(lane.port, TARGET, times, give_up)
    ) / (seconds * CAPACITY)


def _queues(short: bool) -> list[Target]:
    seconds = 4 if short else 10
    burst = sorted([0.5] * BURST + poisson([(CAPACITY / 4, 4)], seed=2))
    with _lanes({
            "Adaptive": pool(PLACES, more="TPoolQueueOrder Adaptive"),
            "FIFO": pool(PLACES),
            "FIFO, timeout 0.7 s": pool(PLACES, "700ms"),
            "HAProxy": haproxy(PLACES),
            "HAProxy, timeout 0.7 s": haproxy(PLACES, "700ms"),
            "mod_qos": mod_qos({"/app/": PLACES})}) as lanes:
        lost = _race(lanes, lambda lane: _lost(
            offer(lane.port, TARGET, burst, NEVER)))
        shares = {
            clients: _race(lanes,
                           lambda lane: _in_time(lane, seconds, give_up))
            for clients, give_up in [("leave silently", NEVER),
                                     ("hang up", PATIENCE)]}
    print_table([["", *(f"In time, clients {clients}" for clients in shares),
                  f"Lost of {len(burst)} in a burst"]] + [
        [name, *(f"{share[name]:.0%}" for share in shares.values()),
         str(lost[name])] for name in lanes])
    return [
        Target(f"In time, clients {clients}",
               f"{share['Adaptive']:.0%}, FIFO {share['FIFO']:.0%}",
               "90%, and 2x FIFO",
               share["Adaptive"] >= max(0.9, 2 * share["FIFO"]))
        for clients, share in shares.items()
    ] + [Target("Lost in a burst", str(lost["Adaptive"]), "0",
                lost["Adaptive"] == 0)]


@dataclass(frozen=True)
class Phase:
    """What a backend did after a change of its capacity."""

    followed: float
    rate: float
    slowdown: float


def _p99(values: Sequence[float]) -> float:
    return quantiles(values, n=100)[-1] if len(values) > 1 else math.nan


def _phase(runs: Sequence[Run], capacity: int, start: float,
           seconds: int) -> Phase:
    late = [run for run in runs
            if 0 <= run.began + run.took - start - TO_FOLLOW < seconds]
    return Phase(
        min((run.began - start for run in runs if run.began >= start
             and 0.9 * capacity <= run.load <= 1.5 * capacity),
            default=math.inf),
        len(late) / seconds,
        _p99([run.took for run in late]) / _p99([run.work for run in late]))


def _follow(lane: Lane, varied: bool, seconds: int) -> dict[int, Phase]:
    length = TO_FOLLOW + seconds
    changes = {10: TO_FOLLOW, 40: TO_FOLLOW + length}
    times = poisson([(1.25 * 40 / SERVICE, TO_FOLLOW + 2 * length)], seed=3)
    chance = random.Random(4)
    works = [chance.expovariate(1 / SERVICE) if varied else SERVICE
             for _ in times]
    start = time.monotonic()
    for capacity, after in changes.items():
        timer = threading.Timer(after, setattr,
                                (lane.backend, "capacity", capacity))
        timer.daemon = True
        timer.start()
    offer(lane.port, lambda number: f"/app/?work={works[number]:.4f}", times,
          NEVER)
    return {capacity: _phase(lane.backend.runs, capacity, start + after,
                             seconds) for capacity, after in changes.items()}


def _sizing(backend: str, power: int, varied: bool,
            short: bool) -> list[Target]:
    with _lanes({"AutoSize": pool(200, "1s", "TPoolAutoSize On"),
                 "Fixed at 10": pool(10, "1s"),
                 "Fixed at 40": pool(40, "1s"),
                 "HAProxy at 20": haproxy(20, "1s"),
                 "mod_qos at 20": mod_qos({"/app/": 20})}, 40, power) as lanes:
        phases = _race(lanes,
                       lambda lane: _follow(lane, varied, 4 if short else 10))
    print_table([[backend, "Answers/s at 10", "p99 over unloaded",
                  "Answers/s at 40", "p99 over unloaded"]] + [
        [name, *(text for phase in phases[name].values()
                 for text in (f"{phase.rate:.1f}", f"{phase.slowdown:.2f}x"))]
        for name in lanes])
    targets = []
    for capacity, phase in phases["AutoSize"].items():
        name = f"{backend}, capacity to {capacity}"
        share = phase.rate / max(phases[f"Fixed at {size}"][capacity].rate
                                 for size in phases["AutoSize"])
        targets += [
            Target(f"{name}: follows in", f"{phase.followed:.1f} s",
                   f"{TO_FOLLOW} s", phase.followed <= TO_FOLLOW),
            Target(f"{name}: throughput", f"{share:.0%}", "90%", share >= 0.9),
            Target(f"{name}: p99", f"{phase.slowdown:.2f}x", "2x",
                   phase.slowdown <= 2)]
    return targets


def _keys(short: bool) -> list[Target]:
    times = poisson([(3 * CAPACITY, 6 if short else 12)], seed=5)
    chance = random.Random(6)
    keys = ["heavy" if chance.random() < 0.95 else f"k{chance.randrange(20)}"
            for _ in times]
    with _lanes({
            "FairKey": pool(PLACES, more="TPoolFairKey %{REQUEST_URI}"),
            "FIFO": pool(PLACES),
            "HAProxy, priority by rate": haproxy(PLACES, "2s", """
                stick-table type string size 1k store http_req_rate(1s)
                http-request track-sc0 path
                http-request set-priority-class sc0_http_req_rate"""),
            "mod_qos, heavy key named": mod_qos(
                {"/app/heavy": PLACES // 2, "/app/k": PLACES // 2})}) as lanes:
        outcomes = _race(lanes, lambda lane: offer(
            lane.port, lambda number: f"/app/{keys[number]}?work={SERVICE}",
            times, NEVER))
    others = {name: [outcome for outcome, key in zip(outcomes[name], keys)
                     if key != "heavy"] for name in lanes}
    waits = {name: max(outcome.latency for outcome in others[name]
                       if outcome.status == 200) / SERVICE - 1
             for name in lanes}
    used = {name: sum(outcome.status == 200
                      and outcome.due + outcome.latency < times[-1]
                      for outcome in outcomes[name]) / (CAPACITY * times[-1])
            for name in lanes}
    print_table([["", f"Other keys: lost of {len(others['FIFO'])}",
                  "Longest wait, in service times", "Capacity used"]] + [
        [name, str(_lost(others[name])), f"{waits[name]:.1f}",
         f"{used[name]:.0%}"] for name in lanes])
    return [Target("Other keys: lost", str(_lost(others["FairKey"])), "0",
                   _lost(others["FairKey"]) == 0),
            Target("Other keys: longest wait", f"{waits['FairKey']:.1f}",
                   "2 service times", waits["FairKey"] <= 2)]


CASES: dict[str, Callable[[bool], list[Target]]] = {
    "queue": _queues,
    "size, thrashing": lambda short: _sizing("Thrashing", 2, False, short),
    "size, sharing": lambda short: _sizing("Sharing", 1, True, short),
    "keys": _keys,
}


def run(options: Options) -> bool:
    cases = [case for name, case in CASES.items()
             if all(text in name for text in options.only)]
    if not cases:
        raise SystemExit("--only matches none of: " + "; ".join(CASES))
    return print_targets(
        [target for case in cases for target in case(options.short)])
