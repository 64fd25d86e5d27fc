"""What a scrape of many pools costs, beside stock httpd's /server-status."""

from contextlib import ExitStack
from statistics import median

from rig import Httpd
from rig.system import SOURCE

from .load import wrk
from .options import Options
from .report import Target, print_table, print_targets, spread

FEW, MANY = 20, 200
FORMATS = ["prometheus", "auto", "json", "health"]
MOST_RATIO = 5

# The demo's server has Debian's sizes. "!" leaves its proxy unused.
SERVER = f"""
    Define BACKEND !
    Include "{SOURCE}/conf/demo/server.conf"
    ExtendedStatus on
    <Location /server-status>
        SetHandler server-status
    </Location>
    """


def _server(pools: int) -> Httpd:
    config = SERVER + "".join(f"""
        <TPool site-{number}>
        </TPool>
        <Location /{number}/>
            TPoolUse site-{number}
        </Location>""" for number in range(pools))
    httpd = Httpd(config, modules=["status", "proxy"], tpool=pools > 0,
                  children=3, threads=25)
    for number in range(max(pools, 1)):
        httpd.write(f"{number}/file", "text\n")
    return httpd


def _visit_pools(httpd: Httpd, pools: int) -> None:
    """Rates and quantiles are of recent traffic, and zeroes print faster."""
    for number in range(pools):
        with httpd.connect() as client:
            for _ in range(3):
                client.request(f"/{number}/file")


def _microseconds(httpd: Httpd, target: str) -> float:
    result = wrk(httpd.url + target, 1, 1)
    if result.refused:
        raise RuntimeError(f"{target} answered with an error: {result}")
    return 1e6 / result.rate


def run(options: Options) -> bool:
    rounds = 1 if options.short else 3
    cases = [(0, "/server-status")] + [
        (pools, f"/tpool-status?{name}")
        for pools in (MANY, FEW) for name in FORMATS]
    times: dict[tuple[int, str], list[float]] = {case: [] for case in cases}
    with ExitStack() as stack:
        servers = {pools: stack.enter_context(_server(pools))
                   for pools in (0, FEW, MANY)}
        # /server-status has a row only for a worker that has served.
        wrk(servers[0].url + "/0/file", 50, 1)
        for pools, target in cases * rounds:
            _visit_pools(servers[pools], pools)
            times[pools, target].append(_microseconds(servers[pools], target))
        sizes = {(pools, target): len(servers[pools].get(target).body)
                 for pools, target in cases}
        used = sum(pool["run_p50"] > 0
                   for pool in servers[MANY].status()["pools"])
    ratios = {case: [ours / stock for ours, stock
                     in zip(times[case], times[cases[0]])] for case in cases}
    print_table([("", "Pools", "Bytes", "Microseconds", "Ratio")] + [
        (case[1], str(case[0]), f"{sizes[case]:,}", spread(times[case]),
         spread(ratios[case], ".1f")) for case in cases])
    return print_targets([
        Target("Pools with recent traffic", str(used), str(MANY),
               used == MANY),
        *(Target(f"{target}, {pools} pools", f"{median(ratio):.1f}x",
                 f"{MOST_RATIO}x", median(ratio) <= MOST_RATIO)
          for (pools, target), ratio in ratios.items() if pools == MANY)])
