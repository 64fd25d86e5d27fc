"""Many keep-alive clients on one slow URL, each with its outcome known."""

import selectors
import time
from concurrent.futures import ThreadPoolExecutor

from rig import Client


class Crowd:
    """Each client asks again as soon as it has its answer.

    Anything but a 200 with the backend's body is a failure, and that client
    leaves. Like a browser, a client asks again on a new connection if one that
    it has used before is closed under it; `retries` counts those. All hang up
    at the end of the `with` block.
    """

    def __init__(self, port: int, target: str, size: int) -> None:
        self.answered: set[int] = set()
        self.failures: dict[int, str] = {}
        self.retries = 0
        self.longest_wait = 0.0
        self._port = port
        self._target = target
        self._size = size
        self._connections: dict[int, Client] = {}
        self._reused: set[int] = set()
        self._asked: dict[int, float] = {}
        self._selector = selectors.DefaultSelector()
        self._stopping = False
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> "Crowd":
        self._running = self._thread.submit(self._run)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._thread.shutdown()
        for number in list(self._connections):
            self._hang_up(number)
        self._selector.close()
        self._running.result()

    def all_heard(self) -> bool:
        """Whether every client has had an answer or a failure."""
        return len(self.answered.union(self.failures)) == self._size

    def _run(self) -> None:
        for number in range(self._size):
            self._step(number)
        while not self._stopping:
            for key, _ in self._selector.select(0.05):
                self._step(key.data)

    def _step(self, number: int) -> None:
        try:
            if number in self._connections:
                self._receive(number)
            self._ask(number)
        except (OSError, ValueError) as error:
            retry = (isinstance(error, ConnectionError)
                     and number in self._reused)
            self._hang_up(number)
            if retry:
                self.retries += 1
                self._step(number)
            else:
                self.failures[number] = str(error)

    def _ask(self, number: int) -> None:
        if number not in self._connections:
            client = self._connections[number] = Client(self._port)
            self._selector.register(client.sock, selectors.EVENT_READ, number)
        self._asked[number] = time.monotonic()
        self._connections[number].send(self._target)

    def _receive(self, number: int) -> None:
        response = self._connections[number].read()
        if (response.status, response.body) != (200, b"ok\n"):
            raise ValueError(f"{response.status} {response.body[:40]!r}")
        self.longest_wait = max(self.longest_wait,
                                time.monotonic() - self._asked[number])
        self.answered.add(number)
        self._reused.add(number)
        if response.headers.get("connection") == "close":
            self._hang_up(number)

    def _hang_up(self, number: int) -> None:
        self._reused.discard(number)
        if client := self._connections.pop(number, None):
            self._selector.unregister(client.sock)
            client.close()
