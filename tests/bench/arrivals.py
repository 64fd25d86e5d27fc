"""Open-loop load: requests arrive on a schedule, whatever the server does.

    times = poisson([(200, 5), (800, 1)], seed=1)
    outcomes = offer(httpd.port, "/app/", times, give_up=2)
    good = sum(outcome.status == 200 for outcome in outcomes)
"""

import asyncio
import random
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rig import encode_request
from rig.system import HOST, allow_many_sockets

GAVE_UP = 0
BROKEN = -1

_Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Outcome:
    """One request. `status` is HTTP's, GAVE_UP or BROKEN.

    `latency` counts from `due`, its time in the schedule, so a generator that
    falls behind hides no delay. `lag` is how late it was started.
    """

    due: float
    lag: float
    latency: float
    status: int


def poisson(phases: Iterable[tuple[float, float]], seed: int) -> list[float]:
    """Arrival times for phases of (requests a second, seconds)."""
    chance = random.Random(seed)
    times = []
    end = 0.0
    for rate, seconds in phases:
        now, end = end, end + seconds
        while rate and (now := now + chance.expovariate(rate)) < end:
            times.append(now)
    return times


def offer(port: int, target: str | Callable[[int], str],
          times: Sequence[float], give_up: float) -> list[Outcome]:
    """Send a GET at each time, and hang up on one after `give_up` seconds.

    `target` may be a function of the request's number. The outcomes are in the
    order of `times`.
    """
    allow_many_sockets()
    return asyncio.run(_Generator(port, give_up).run(
        [target if isinstance(target, str) else target(number)
         for number in range(len(times))], times))


class _Generator:
    """Reuses idle connections, and opens another whenever there is none."""

    def __init__(self, port: int, give_up: float) -> None:
        self._port = port
        self._give_up = give_up
        self._idle: list[_Connection] = []

    async def run(self, targets: Sequence[str],
                  times: Sequence[float]) -> list[Outcome]:
        clock = asyncio.get_running_loop().time
        start = clock()

        async def request(target: str, due: float) -> Outcome:
            lag = clock() - start - due
            try:
                async with asyncio.timeout_at(start + due + self._give_up):
                    status = await self._fetch(target)
            except TimeoutError:
                status = GAVE_UP
            except (OSError, EOFError):
                status = BROKEN
            return Outcome(due, lag, clock() - start - due, status)

        tasks = []
        for target, due in zip(targets, times):
            await asyncio.sleep(start + due - clock())
            tasks.append(asyncio.create_task(request(target, due)))
        outcomes = await asyncio.gather(*tasks)
        for _, writer in self._idle:
            writer.close()
        return outcomes

    async def _fetch(self, target: str) -> int:
        # Like a browser, ask again if a used connection turns out closed.
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()[1].close()
        if self._idle:
            try:
                return await self._exchange(self._idle.pop(), target)
            except (ConnectionError, EOFError):
                pass
        return await self._exchange(
            await asyncio.open_connection(HOST, self._port), target)

    async def _exchange(self, connection: _Connection, target: str) -> int:
        reader, writer = connection
        reusable = False
        try:
            writer.write(encode_request("GET", target))
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await _skip_body(head, reader)
            reusable = b"\r\nconnection: close" not in head
            return int(head.split()[1])
        finally:
            if reusable:
                self._idle.append(connection)
            else:
                writer.close()


async def _skip_body(head: bytes, reader: asyncio.StreamReader) -> None:
    if length := re.search(rb"\r\ncontent-length: *(\d+)", head):
        await reader.readexactly(int(length[1]))
    elif b"\r\ntransfer-encoding: chunked" in head:
        while size := int(await reader.readuntil(b"\r\n"), 16):
            await reader.readexactly(size + 2)
        await reader.readexactly(2)
    else:
        await reader.read()
