"""Following the sizing advice, beside the best size that a sweep finds."""

import itertools
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median
from urllib.parse import urlencode

from rig import Backend, Httpd

from .arrivals import offer, poisson
from .load import wrk
from .options import Options
from .report import Target, print_table, print_targets, spread

STARTS = {"too small": 1, "too large": 200}
MOST_STEPS = 3
LEAST_NOISE = 0.03
PERIOD = 4
BURN = """
function handle(r)
    local sum = 0
    for i = 1, 1500000 do sum = (sum + i * i) % 1000003 end
    r:puts(tostring(sum))
    return apache2.OK
end"""


@dataclass(frozen=True)
class Proxied:
    """Poisson arrivals at a backend that takes 400 ms.

    They need little processor time, so all pools are loaded at once.
    """

    name: str
    period: Sequence[tuple[float, float]]
    sizes: Sequence[int]

    def load(self, httpd: Httpd, pool: str, seconds: int) -> float:
        """Answers a second, once the first period has filled the queue."""
        times = poisson(list(self.period) * (seconds // PERIOD), seed=seconds)
        answered = sum(
            outcome.status == 200
            and PERIOD <= outcome.due + outcome.latency < seconds
            for outcome in offer(httpd.port, f"/{pool}/app/?delay=0.4", times,
                                 give_up=3))
        return answered / max(seconds - PERIOD, 1)

    def follow(self, httpd: Httpd, pools: Sequence[str]) -> list[list[int]]:
        with ThreadPoolExecutor(len(pools)) as threads:
            return list(threads.map(
                lambda pool: _follow(self, httpd, pool, 2 * PERIOD), pools))

    def compare(self, httpd: Httpd, pools: Sequence[str],
                short: bool) -> list[list[float]]:
        def staggered(number: int) -> list[float]:
            time.sleep(PERIOD * number / len(pools))
            return [self.load(httpd, pools[number], (3 - short) * PERIOD)]

        with ThreadPoolExecutor(len(pools)) as threads:
            return list(threads.map(staggered, range(len(pools))))


@dataclass(frozen=True)
class Computed:
    """Clients that ask again at once, of a script that only computes."""

    name: str
    sizes: Sequence[int]

    def load(self, httpd: Httpd, pool: str, seconds: int) -> float:
        result = wrk(f"{httpd.url}/{pool}/burn.lua", max(self.sizes), seconds)
        return (result.requests - result.refused) / result.seconds

    def follow(self, httpd: Httpd, pools: Sequence[str]) -> list[list[int]]:
        return [_follow(self, httpd, pool, PERIOD) for pool in pools]

    def compare(self, httpd: Httpd, pools: Sequence[str],
                short: bool) -> list[list[float]]:
        rates: dict[str, list[float]] = {pool: [] for pool in pools}
        for pool in list(pools) * (1 if short else 3):
            rates[pool].append(self.load(httpd, pool, 1))
            httpd.wait_pool(pool, active=0, queued=0)
        return list(rates.values())


def _workloads() -> list[Proxied | Computed]:
    cores = len(os.sched_getaffinity(0))
    return [
        Proxied("I/O-bound", [(50, PERIOD)],
                [12, 16, 18, 19, 20, 21, 22, 24, 28, 32, 64]),
        Computed("CPU-bound", sorted(
            {max(cores // 2, 1), cores, cores + 1, 2 * cores, 8 * cores})),
        Proxied("Bursty", [(100, 1), (5, PERIOD - 1)],
                [8, 12, 16, 18, 20, 22, 24, 26, 28, 32, 64]),
    ]


def _resize(httpd: Httpd, pool: str, threads: int, queue: int) -> None:
    form = {"pool": pool, "nonce": httpd.status()["nonce"],
            "TPoolMaxThreads": threads, "TPoolQueueSize": queue}
    response = httpd.get(
        "/tpool-status", "POST",
        {"Content-Type": "application/x-www-form-urlencoded"},
        urlencode(form).encode())
    if response.status != 303:
        raise RuntimeError(f"resizing {pool}: {response.text}")


def _follow(workload: Proxied | Computed, httpd: Httpd, pool: str,
            seconds: int) -> list[int]:
    """Take the advice until its threads stay. Returns each size in turn."""
    sizes = [httpd.pool(pool)["max_threads"]]
    for _ in range(MOST_STEPS):
        with ThreadPoolExecutor(1) as thread:
            load = thread.submit(workload.load, httpd, pool, seconds)
            time.sleep(seconds - 0.1)
            advice = httpd.get(f"/tpool-status?json&detail&pool={pool}"
                               ).json()["pools"][0]["advice"]
            load.result()
        print(f"At {sizes[-1]}: {advice['reason']}", flush=True)
        _resize(httpd, pool, advice["max_threads"], advice["queue_size"])
        if advice["max_threads"] == sizes[-1]:
            break
        sizes.append(advice["max_threads"])
    return sizes


def _server(backend: Backend, pools: dict[str, int]) -> Httpd:
    httpd = Httpd("""
        <Location /tpool-status>
            TPoolStatusAdmin On
        </Location>
        <Files burn.lua>
            SetHandler lua-script
        </Files>""" + "".join(f"""
        <TPool {pool}>
            TPoolMaxThreads {threads}
            TPoolQueueTimeout 1s
        </TPool>
        <Location /{pool}/>
            TPoolUse {pool}
        </Location>
        ProxyPass /{pool}/app/ {backend.url}/{pool}/"""
                              for pool, threads in pools.items()),
                  modules=["proxy", "proxy_http", "lua"], threads=25)
    for pool in pools:
        httpd.write(f"{pool}/burn.lua", BURN)
    return httpd


def _best(sweep: dict[int, list[float]]) -> tuple[int, float]:
    """The smallest size within noise of the highest rate, and that rate."""
    top = max(sweep.values(), key=median)
    noise = max(LEAST_NOISE * median(top), (max(top) - min(top)) / 2)
    return min(size for size, rates in sweep.items()
               if median(rates) >= median(top) - noise), median(top)


def _judge(workload: Proxied | Computed, short: bool) -> list[Target]:
    print(f"\n{workload.name}")
    sizes = [*STARTS.values(), *workload.sizes]
    pools = [f"p{number}" for number in range(len(sizes))]
    with (Backend(record=False) as backend,
          _server(backend, dict(zip(pools, sizes))) as httpd):
        paths = workload.follow(httpd, pools[:len(STARTS)])
        rates = workload.compare(httpd, pools, short)
    sweep = dict(zip(workload.sizes, rates[len(STARTS):]))
    best, highest = _best(sweep)
    print_table([("Threads", "Answers/s", "")] + [
        (str(size), spread(sweep[size], ".1f"), "best" * (size == best))
        for size in sweep])
    targets = []
    for start, path, rate in zip(STARTS, paths, rates):
        name = f"{workload.name}, from {start}"
        targets += [
            Target(f"{name}: throughput", f"{median(rate) / highest:.0%}",
                   "90%", median(rate) >= 0.9 * highest),
            Target(f"{name}: threads",
                   f"{path[-1] / best:.2f}x ({' > '.join(map(str, path))})",
                   "1.5x", path[-1] <= 1.5 * best)]
    return targets


def run(options: Options) -> bool:
    workloads = [workload for workload in _workloads()
                 if all(text in workload.name for text in options.only)]
    if not workloads:
        raise SystemExit("--only matches none of: " + ", ".join(
            workload.name for workload in _workloads()))
    return print_targets(list(itertools.chain.from_iterable(
        _judge(workload, options.short) for workload in workloads)))
