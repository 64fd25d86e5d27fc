"""A backend that slows down past its capacity."""

import asyncio
import heapq
import itertools
import time
from dataclasses import dataclass

from rig import Backend


@dataclass(frozen=True)
class Run:
    """One request. `load` is how many ran, with it, when it began."""

    began: float
    took: float
    work: float
    load: int


class LimitedBackend(Backend):
    """`?work=S` takes S seconds while no more than `capacity` requests run.

    Past that, all slow down by the overload to the power `power`. Work goes on
    when its client has left. `runs` are timed by time.monotonic().
    """

    def __init__(self, capacity: int, power: int = 1) -> None:
        self.capacity = capacity
        self.runs: list[Run] = []
        self._power = power
        self._done = 0.0
        self._speed = 1.0
        self._updated = 0.0
        self._order = itertools.count()
        self._ends: list[tuple[float, int, asyncio.Event]] = []
        self._timer: asyncio.TimerHandle | None = None
        super().__init__(record=False)

    async def _hold(self, query: dict[str, str]) -> None:
        work, began, ended = (float(query["work"]), time.monotonic(),
                              asyncio.Event())
        self._advance()
        heapq.heappush(self._ends,
                       (self._done + work, next(self._order), ended))
        load = len(self._ends)
        self._advance()
        await ended.wait()
        self.runs.append(Run(began, time.monotonic() - began, work, load))

    def _advance(self) -> None:
        """All requests progress alike, so one sum of work done serves all."""
        now = time.monotonic()
        self._done += (now - self._updated) * self._speed
        self._updated = now
        while self._ends and self._ends[0][0] <= self._done:
            heapq.heappop(self._ends)[2].set()
        self._speed = max(1, len(self._ends) / self.capacity) ** -self._power
        if self._timer:
            self._timer.cancel()
        if self._ends:
            self._timer = asyncio.get_running_loop().call_later(
                (self._ends[0][0] - self._done) / self._speed, self._advance)
