"""One server's soak: rounds of traffic, each followed by an audit.

In the first half no child ends, since that would hide its leaks. In the second
they end in every way, and the parent is watched.
"""
import contextlib
import itertools
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.report import Target
from rig import wait_until

from . import gauges
from .books import Books, Death
from .server import Server
from .visitor import Visit, Visitor

LEAST_ROUNDS = 6
ROUND_SECONDS = 10
POOL_GAUGES = ("active", "queued", "over_limit", "tunnels", "keys")
CONNECTION_GAUGES = ("kept", "active", "queued", "uploads", "spooled",
                     "disk_bytes")


class Discrepancy(AssertionError):
    """An audit failed."""


class Trial:
    def __init__(self, server: Server, visitors: int, seed: int,
                 cancel: threading.Event) -> None:
        self.server = server
        self.books = Books(server)
        self.upsets: Counter[str] = Counter()
        self._cancel = cancel
        self._random = random.Random(f"{seed} {server.mpm}")
        self._visitors = [Visitor(server, f"{seed} {server.mpm} {number}")
                          for number in range(visitors)]
        self._deaths: list[Death] = []
        self._retiring = False

    def run(self, seconds: float) -> list[Target]:
        server = self.server
        self._round(0, self._end_backend)
        of_children = [gauges.read_children(server)
                       for _ in self._rounds(seconds / 2, [self._end_backend])]
        self._retiring = True
        # Stopped hard, prefork cleans up in a signal handler, and a busy child
        # may crash there even without the module.
        threaded = server.mpm != "prefork"
        hard = self._restart if threaded else self._reload
        of_parent = [gauges.read([server.pid]) for _ in self._rounds(
            seconds / 2, [self._reload, self._kill, hard])]
        if threaded:
            with self._traffic():
                self._cancel.wait(0.5)
                server.stop()
        # Pools and allocators reach their peaks only by chance.
        slack = {"memory, KB": max(4096, of_children[-1]["memory, KB"] // 10),
                 "threads": 8 * threaded}
        return [*gauges.judge(f"{server.mpm}, children", of_children, slack),
                *gauges.judge(f"{server.mpm}, parent", of_parent,
                              {"memory, KB": 512})]

    def _rounds(self, seconds: float,
                upsets: list[Callable[[], None]]) -> Iterator[None]:
        count = max(LEAST_ROUNDS, int(seconds / ROUND_SECONDS))
        end = time.monotonic() + seconds
        for left, upset in zip(range(count, 0, -1), itertools.cycle(upsets)):
            self._round((end - time.monotonic()) / left, upset)
            yield

    def _round(self, seconds: float, upset: Callable[[], None]) -> None:
        end = time.monotonic() + seconds
        self._deaths = []
        with self._traffic() as results:
            while True:
                if self._cancel.wait(self._random.uniform(0.3, 0.9)):
                    raise InterruptedError
                upset()
                self.upsets[upset.__name__.strip("_")] += 1
                if end - time.monotonic() < 1:
                    break
                self._cancel.wait(min(1, end - time.monotonic() - 1))
        self.books.open([visit for result in results
                         for visit in result.result()], self._deaths)
        self._audit()

    @contextlib.contextmanager
    def _traffic(self) -> Iterator[list[Future[list[Visit]]]]:
        stop = threading.Event()
        with ThreadPoolExecutor(len(self._visitors)) as threads:
            try:
                yield [threads.submit(visitor.run, stop, self._retiring)
                       for visitor in self._visitors]
            finally:
                stop.set()

    def _audit(self) -> None:
        """The server may still be working for clients that have left."""
        status: Any = None
        objections: list[str] = []

        def agrees() -> bool:
            nonlocal status, objections
            before, status = status, self.server.status()
            objections = _unrest(status) or self.books.objections(status)
            return bool(before) and not objections and all(
                old["arrived"] == new["arrived"]
                for old, new in zip(before["pools"], status["pools"]))

        try:
            wait_until(agrees)
        except TimeoutError as error:
            raise Discrepancy("\n".join([
                f"{self.server.mpm}, after {dict(self.upsets)}:",
                *objections[:10]])) from error
        finally:
            self.server.check_log()
        self.books.close(status)

    def _end_backend(self) -> None:
        self.server.end_backend()
        self._cancel.wait(0.2)
        self.server.revive_backend()

    def _reload(self) -> None:
        """Each time one pool goes and another comes."""
        count = self.upsets["reload"]
        self.server.graceful(self.server.text(
            [f"MaxConnectionsPerChild {100 * (count % 2 == 0)}"],
            spare_pool=f"spare{count}"))

    def _kill(self) -> None:
        child = self._random.choice(wait_until(self.server.children))
        began = time.monotonic()
        # It may just have retired.
        with contextlib.suppress(ValueError, ProcessLookupError):
            self.server.kill_child(child)
        wait_until(lambda: not Path(f"/proc/{child}").exists())
        self._deaths.append(Death(child, began, time.monotonic()))

    def _restart(self) -> None:
        began = time.monotonic()
        self.server.restart()
        self._deaths.append(Death(None, began, time.monotonic()))


def _unrest(status: Any) -> list[str]:
    return [f"{name} is {figures[name]} at rest in {figures}"
            for figures, names in [
                (status["connections"], CONNECTION_GAUGES),
                *((pool, POOL_GAUGES) for pool in status["pools"])]
            for name in names if figures[name]]
