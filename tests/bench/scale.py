"""Memory and time as waiters and pools grow, and bystanders meanwhile."""

import contextlib
import time
from collections.abc import Callable, Iterator
from statistics import median

import psutil  # type: ignore

from rig import Backend, Client, Httpd, pattern

from .load import wrk
from .options import Options
from .report import Target, print_table, print_targets, spread

RUNNING = 16
LINEAR = 1.5
"""How much more each item may cost among ten times as many."""


def _server(backend: Backend, pools: int = 1) -> Httpd:
    httpd = Httpd("".join(f"""
        <TPool p{number}>
            TPoolQueueSize {256 if number else 10000}
            TPoolQueueTimeout 10m
        </TPool>""" for number in range(pools)) + f"""
        <Location /slow>
            ProxyPass {backend.url}
            TPoolUse p0
        </Location>""", modules=["proxy", "proxy_http"], children=6,
                  threads=25)
    httpd.write("file", pattern(1024))
    return httpd


def _cpu_seconds(pid: int) -> float:
    """By Linux's clock for a process, since /proc counts in steps of 10 ms."""
    return time.clock_gettime(~pid << 3 | 2)


def _usage(httpd: Httpd) -> tuple[int, float]:
    """Bytes of memory, with shared pages counted once, and CPU seconds."""
    processes = [psutil.Process(pid) for pid in (httpd.pid, *httpd.children())]
    return (sum(process.memory_full_info().pss for process in processes),
            sum(_cpu_seconds(process.pid) for process in processes))


@contextlib.contextmanager
def _waiting(httpd: Httpd, count: int) -> Iterator[list[Client]]:
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(httpd.connect()).send("/slow/?gate=g")
                   for _ in range(RUNNING + count)]
        httpd.wait_pool("p0", active=RUNNING, queued=count)
        yield clients


def _cost_of_a_waiter(count: int) -> tuple[float, float]:
    """Its memory, and the CPU time from its arrival to its answer."""
    with Backend(record=False) as backend, _server(backend) as httpd:
        memory, cpu = _usage(httpd)
        with _waiting(httpd, count) as clients:
            memory = _usage(httpd)[0] - memory
            backend.open("g")
            if any(client.read().status != 200 for client in clients):
                raise RuntimeError("a waiter was not served")
            return memory / count, (_usage(httpd)[1] - cpu) / count


def _cost_of_pools(count: int) -> tuple[int, float]:
    """A server's memory, and its time until every child has its threads."""
    with Backend(record=False) as backend:
        httpd = _server(backend, count)
        start = time.monotonic()
        with httpd:
            httpd.wait_pool(f"p{count - 1}", threads=6)
            took = time.monotonic() - start
            return _usage(httpd)[0], took


def _bystanders(rounds: int) -> list[float]:
    with (Backend(record=False) as backend, _server(backend) as quiet,
          _server(backend) as flooded, _waiting(flooded, 10000)):
        ratios = []
        for number in range(rounds):
            order = (quiet, flooded) if number % 2 else (flooded, quiet)
            rates = {httpd: wrk(f"{httpd.url}/file", 8, 1).rate
                     for httpd in order}
            ratios.append(rates[flooded] / rates[quiet])
        flooded.wait_pool("p0", queued=10000)
        backend.open("g")
        return ratios


def _in_turns(cost: Callable[[int], tuple[float, float]],
              counts: tuple[int, int],
              rounds: int) -> list[tuple[float, float]]:
    """Each count's median memory and time."""
    turns = [[cost(count) for count in counts] for _ in range(rounds)]
    return [(median(memory for memory, _ in samples),
             median(took for _, took in samples)) for samples in zip(*turns)]


def _linear(name: str, small: float, large: float) -> Target:
    return Target(name, f"{large / small:.2f}x", f"{LINEAR}x or less",
                  large <= LINEAR * small)


def run(options: Options) -> bool:
    rounds = 1 if options.short else 5
    few, many = _in_turns(_cost_of_a_waiter, (1000, 10000), rounds)
    small, large = _in_turns(_cost_of_pools, (20, 200), rounds)
    kept = _bystanders(3 if options.short else 9)
    print_table([
        ("", "Memory", "Time"),
        *((f"Each of {count} waiters", f"{memory / 1024:.1f} KB",
           f"{cpu * 1e6:.0f} us of CPU")
          for count, (memory, cpu) in (("1,000", few), ("10,000", many))),
        *((f"A server with {count} pools", f"{memory / 2 ** 20:.1f} MB",
           f"{took * 1e3:.0f} ms to start")
          for count, (memory, took) in ((20, small), (200, large)))])
    return print_targets([
        _linear("Memory a waiter, 10,000 to 1,000", few[0], many[0]),
        _linear("CPU a waiter", few[1], many[1]),
        _linear("Memory a pool, 200 to 20", small[0] / 20, large[0] / 200),
        _linear("Start-up a pool", small[1] / 20, large[1] / 200),
        Target("Bystanders' throughput while 10,000 wait", spread(kept, ".1%"),
               "95% or more", median(kept) >= 0.95)])
