"""A small file's throughput while 800 clients wait on a slow backend."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from rig import Backend, Httpd, pattern, wait_until

from .crowd import Crowd
from .load import Result, wrk
from .options import Options
from .report import Target, print_table, print_targets, spread

CONF = Path(__file__).resolve().parents[2] / "conf"
WORKERS = 150
CROWD = 800
FILE_CLIENTS = 8
SECONDS = 2
QUEUE_TIMEOUT = 60


@dataclass
class Figures:
    """`quiet` has one run before each flooded run, and one after the last."""

    quiet: list[Result] = field(default_factory=list)
    flooded: list[Result] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)
    retries: int = 0
    answered: int = 0
    longest_wait: float = 0

    def kept(self) -> list[float]:
        """Each flooded rate over the mean of its two quiet neighbours."""
        return [
            2 * flooded.rate / (before.rate + after.rate)
            for before, flooded, after
            in zip(self.quiet, self.flooded, self.quiet[1:])
        ]


@contextlib.contextmanager
def server(backend: Backend, pooled: bool) -> Iterator[Httpd]:
    files = ["demo/server.conf"] + ["tpool.conf", "demo/pool.conf"] * pooled
    config = "\n".join([f"Define BACKEND {backend.url}",
                        *(f'Include "{CONF / name}"' for name in files)])
    with Httpd(config, modules=["proxy", "proxy_http"], tpool=pooled) as httpd:
        httpd.write("1k", pattern(1024))
        yield httpd


def measure(httpd: Httpd, backend: Backend, pooled: bool,
            rounds: int) -> Figures:
    """Switch the flood on and off, and time the file in each state."""

    def fetch() -> Result:
        return wrk(f"{httpd.url}/1k", FILE_CLIENTS, SECONDS)

    def in_pool() -> int:
        pool = httpd.pool("slow")
        return int(pool["active"] + pool["queued"])

    def flood_stands() -> bool:
        return in_pool() >= CROWD if pooled else backend.active >= WORKERS

    def flood_gone() -> bool:
        return backend.active == 0 and not (pooled and in_pool())

    figures = Figures()
    fetch()  # Warms the server up.
    figures.quiet.append(fetch())
    for number in range(1, rounds + 1):
        with Crowd(httpd.port, "/slow/?delay=1", CROWD) as crowd:
            wait_until(lambda: flood_stands() or bool(crowd.failures),
                       f"the flood to arrive at {httpd.url}")
            figures.flooded.append(fetch())
            # One turn for everyone takes 16 s in the pool. Only the last
            # flood waits for it, which keeps the compared runs close in time.
            if number == rounds:
                with contextlib.suppress(TimeoutError):
                    wait_until(crowd.all_heard, timeout=QUEUE_TIMEOUT)
        figures.failures.update(crowd.failures.values())
        figures.retries += crowd.retries
        figures.answered = len(crowd.answered)
        figures.longest_wait = crowd.longest_wait
        wait_until(flood_gone, "the flood to drain", QUEUE_TIMEOUT)
        figures.quiet.append(fetch())
    return figures


def _p99(results: list[Result]) -> str:
    values = [r.p99_ms for r in results if r.p99_ms is not None]
    return f"{median(values):,.1f} ms" if values else "no answer"


def _file_errors(figures: Figures) -> int:
    return sum(r.errors for r in figures.quiet + figures.flooded)


def print_comparison(stock: Figures, pooled: Figures) -> None:
    rows: dict[str, Callable[[Figures], str]] = {
        "File, requests/s when quiet":
            lambda f: spread([r.rate for r in f.quiet]),
        "File, requests/s in the flood":
            lambda f: spread([r.rate for r in f.flooded]),
        "File, share of throughput kept": lambda f: spread(f.kept(), ".1%"),
        "File, p99 when quiet": lambda f: _p99(f.quiet),
        "File, p99 in the flood": lambda f: _p99(f.flooded),
        "File, errors": lambda f: str(_file_errors(f)),
        "Slow clients answered": lambda f: f"{f.answered} of {CROWD}",
        "Slow clients failed": lambda f: str(f.failures.total()),
        "Their connections dropped": lambda f: str(f.retries),
        "Their longest wait": lambda f: f"{f.longest_wait:.1f} s",
    }
    print_table([("", "Stock httpd", "With a pool")] + [
        (name, cell(stock), cell(pooled)) for name, cell in rows.items()])
    for name, figures in ("Stock httpd", stock), ("With a pool", pooled):
        for reason, count in figures.failures.most_common(3):
            print(f"{name}: {count} failed with: {reason}")


@contextlib.contextmanager
def compare(rounds: int) -> Iterator[tuple[Httpd, Figures]]:
    """Flood both servers and print the results. The pooled one stays up."""
    print(f"httpd has {WORKERS} workers. {CROWD} clients wait on a backend "
          f"that takes 1 s,\nwhile {FILE_CLIENTS} others fetch a 1 KB file.\n")
    with Backend(record=False) as backend:
        with server(backend, pooled=False) as httpd:
            print("Flooding stock httpd...")
            stock = measure(httpd, backend, pooled=False, rounds=1)
        with server(backend, pooled=True) as httpd:
            print("Flooding httpd with the slow URL in a pool; watch "
                  f"{httpd.url}/tpool-status")
            pooled = measure(httpd, backend, pooled=True, rounds=rounds)
            print_comparison(stock, pooled)
            yield httpd, pooled


def run(options: Options) -> bool:
    with compare(rounds=3 if options.short else 15) as (_, pooled):
        kept = median(pooled.kept())
        failed = (pooled.failures.total() + pooled.retries
                  + _file_errors(pooled))
        return print_targets([
            Target("Throughput kept", f"{kept:.1%}", "95% or more",
                   kept >= 0.95),
            Target("Slow clients answered", str(pooled.answered), str(CROWD),
                   pooled.answered == CROWD),
            Target("Failed requests", str(failed), "0", failed == 0),
        ])
