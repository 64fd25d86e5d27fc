"""Clients of every manner, which note what became of each request."""
import itertools
import random
import threading
import time
from dataclasses import dataclass, field
from typing import Optional

import h2.exceptions  # type: ignore

from rig import Client, H2Client, Response, encode_request

from .server import POOLS, SIZES, Server, content

FAILURES = (OSError, h2.exceptions.ProtocolError)
_numbers = itertools.count()


@dataclass
class Visit:
    """One request, as its client saw it."""

    place: str
    resource: str
    query: str
    size: int
    manner: str
    reused: bool = False
    """The server may close such a connection just as the request leaves."""
    deserted: bool = False
    at_risk: bool = False
    """With or without pools, mod_http2 may end a connection whose streams are
    open: when the client resets one, or when the child is retiring."""
    status: Optional[int] = None
    intact: bool = True
    error: Optional[Exception] = None
    number: int = field(default_factory=lambda: next(_numbers))
    began: float = field(default_factory=time.monotonic)
    ended: float = 0

    @property
    def target(self) -> str:
        return f"/{self.place}/{self.resource}?id={self.number}{self.query}"

    def answer(self, response: Response) -> None:
        self.status = response.status
        self.intact = (response.status != 200
                       or response.body == content(self.size))
        self.ended = time.monotonic()


class Visitor:
    """Each method without an underscore, but `run`, uses one connection."""

    def __init__(self, server: Server, seed: str) -> None:
        self._server = server
        self._random = random.Random(seed)
        self._visits: list[Visit] = []
        self._manner = ""

    def run(self, stop: threading.Event, retiring: bool) -> list[Visit]:
        manners = {self.browse: 8, self.pipeline: 1, self.read_slowly: 1,
                   self.send_slowly: 1, self.desert: 3, self.tunnel: 1,
                   self.multiplex: 3 * self._server.http2}
        visits = []
        while not stop.wait(self._random.uniform(0, 0.1)):
            manner, = self._random.choices([*manners], [*manners.values()])
            self._manner = manner.__name__
            self._visits = []
            try:
                manner(self._random.random() < 0.3)
            except FAILURES as error:
                if not self._visits:
                    self._plan()
                for visit in self._visits:
                    if not visit.ended:
                        visit.error = error
                        visit.ended = time.monotonic()
            for visit in self._visits:
                visit.at_risk |= retiring and manner == self.multiplex
            visits += self._visits
        return visits

    def browse(self, tls: bool) -> None:
        with self._server.connect(tls) as client:
            for turn in range(self._random.randint(1, 8)):
                upload = self._random.random() < 0.15
                visit = self._plan(echo=upload, reused=turn > 0)
                body = content(visit.size) if upload else None
                client.send(visit.target, "POST" if upload else "GET",
                            body=body)
                if not self._read(client, visit):
                    return

    def pipeline(self, tls: bool) -> None:
        with self._server.connect(tls) as client:
            visits = [self._plan(reused=turn > 0) for turn in range(3)]
            client.sock.sendall(b"".join(encode_request("GET", visit.target)
                                         for visit in visits))
            for visit in visits:
                self._read(client, visit)

    def read_slowly(self, tls: bool) -> None:
        with self._server.connect(tls, receive_buffer=32768) as client:
            visit = self._plan(size=SIZES[-1])
            client.send(visit.target)
            self._dawdle(0.4)
            self._read(client, visit)

    def send_slowly(self, tls: bool) -> None:
        with self._server.connect(tls) as client:
            visit = self._plan(echo=True)
            data = self._upload(visit)
            cuts = sorted(self._random.sample(range(1, len(data)), 3))
            for start, end in itertools.pairwise([0, *cuts, len(data)]):
                client.sock.sendall(data[start:end])
                self._dawdle(0.1)
            self._read(client, visit)

    def desert(self, tls: bool) -> None:
        """Leave while sending, waiting or reading, by a close or a reset."""
        with self._server.connect(tls, receive_buffer=32768) as client:
            upload = self._random.random() < 0.3
            visit = self._plan(echo=upload)
            visit.deserted = True
            data = self._upload(visit)
            client.sock.sendall(
                data[:self._random.randint(len(data) // 2, len(data))]
                if upload else encode_request("GET", visit.target))
            self._dawdle(self._random.choice([0, 0.002, 0.05]))
            if self._random.random() < 0.7:
                client.reset()

    def tunnel(self, tls: bool) -> None:
        with self._server.connect(tls) as client:
            visit = self._plan(echo=True)
            visit.resource = "app"
            response = client.upgrade_to_websocket(visit.target)
            if response.status == 101:
                self._dawdle(0.2)
                echo = client.websocket_echo(b"soak")
            visit.answer(response)
            visit.intact = response.status != 101 or echo == b"soak"

    def multiplex(self, tls: bool) -> None:
        with self._server.connect_h2(tls) as client:
            visits = [self._plan(reused=True, size=self._random.choice(
                SIZES[:-1])) for _ in range(self._random.randint(1, 5))]
            streams = [client.send(visit.target) for visit in visits]
            if self._random.random() < 0.3:
                self._dawdle(0.02)
                visits.pop().deserted = True
                for visit in visits:
                    visit.at_risk = True
                client.reset(streams.pop())
            for visit, stream in zip(visits, streams):
                self._read_stream(client, visit, stream)

    def _plan(self, echo: bool = False, reused: bool = False,
              size: int = 0) -> Visit:
        choose = self._random.choice
        place = choose([*POOLS, "quick", "quick", "quick", "none"])
        size = size or self._random.choices(SIZES, [8, 8, 3, 1])[0]
        resource = choose(["app", "app", "frail", *[str(size)] * 3 * (not echo)
                           ])
        query = ("" if echo else f"&size={size}") + choose(["", "&chunks=3"])
        if place not in ("quick", "none"):
            query += f"&delay={choose([0.01, 0.05, 0.2])}"
        visit = Visit(place, resource, query, size, self._manner, reused)
        self._visits.append(visit)
        return visit

    def _upload(self, visit: Visit) -> bytes:
        body = content(visit.size)
        chunked = self._random.random() < 0.5
        return encode_request("POST", visit.target,
                              body=[body] if chunked else body)

    def _dawdle(self, most: float) -> None:
        time.sleep(self._random.uniform(0, most))

    @staticmethod
    def _read(client: Client, visit: Visit) -> bool:
        """Returns whether the connection stays open."""
        visit.answer(response := client.read())
        return "close" not in response.headers.get("connection", "")

    @staticmethod
    def _read_stream(client: H2Client, visit: Visit, stream: int) -> None:
        try:
            visit.answer(client.read(stream))
        except FAILURES as error:
            visit.error = error
            visit.ended = time.monotonic()
