"""The server that most tests use, and ways to fill its pool."""
import re
import textwrap
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterable, Sequence, TypeVar, Union

import psutil  # type: ignore

from rig import Backend, Client, H2Client, Httpd, Response, wait_until

T = TypeVar("T")

PROXY = ["proxy", "proxy_http"]
LOG_FORMAT = "%m %U %>s %{tpool-name}n"
CLOSE = {"Connection": "close"}
OUTCOMES = ("completed", "rejected", "timed_out", "abandoned")

# More than the kernel's socket buffers take, so that output stays pending.
HUGE = 16 << 20

# In place, httpd counts a mapped file as memory, and blocks the handler until
# it is sent. With sendfile the handler returns first.
SENDFILE = "EnableSendfile on"

MOD_STATUS = """
<Location /server-status>
    SetHandler server-status
</Location>
"""


def pool(name: str = "p", threads: int = 1, queue: int = 8,
         timeout: str = "60s", policy: str = "Abort", more: str = "") -> str:
    return textwrap.dedent(f"""
        <TPool {name}>
            TPoolMaxThreads {threads}
            TPoolQueueSize {queue}
            TPoolQueueTimeout {timeout}
            TPoolRejectPolicy {policy}
            {more}
        </TPool>
        """)


def use(name: str, path: str) -> str:
    return f"\n<Location {path}>\nTPoolUse {name}\n</Location>\n"


def gated_php(backend: Backend) -> str:
    return f"<?php echo file_get_contents('{backend.url}/?gate=g');"


def in_parallel(count: int, function: Callable[[int], T]) -> list[T]:
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, range(count)))


def statuses(clients: Iterable[Client]) -> list[int]:
    return [client.read().status for client in clients]


def closes(response: Response) -> bool:
    """A child says so if a pause makes its few keepers look blocked."""
    return response.headers.get("connection") == "close"


def descriptors(pids: Iterable[int]) -> int:
    return sum(psutil.Process(pid).num_fds() for pid in pids)


class Site(Httpd):
    """/p/ is in the pool p, which the caller's text defines.

    /p/app/ and /free/ lead to the backend; /p/file and /file are files.
    """

    def __init__(self, backend: Backend, config: str,
                 modules: Sequence[str] = (), **options: Any) -> None:
        self.backend = backend
        self._clients: list[Union[Client, H2Client]] = []
        options.setdefault("access_log", LOG_FORMAT)
        super().__init__(config, modules=[*PROXY, *modules], **options)
        self.write("file", "outside\n")
        self.write("p/file", "inside\n")

    def configure(self, config: str) -> None:
        super().configure(textwrap.dedent(f"""
            KeepAliveTimeout 60
            ProxyPass /p/app/ {self.backend.url}/app/ upgrade=websocket
            ProxyPass /free/ {self.backend.url}/free/
            """) + use("p", "/p/") + config)

    def connect(self, tls: bool = False, **options: Any) -> Client:
        self._clients.append(client := super().connect(tls, **options))
        return client

    def connect_h2(self, tls: bool = False) -> H2Client:
        self._clients.append(client := super().connect_h2(tls))
        return client

    def hang_up(self) -> None:
        while self._clients:
            self._clients.pop().close()

    def flood(self, count: int, target: str = "/p/app/?gate=g",
              **options: Any) -> list[Client]:
        return [self.connect(**options).send(target) for _ in range(count)]

    def occupy(self, count: int = 1,
               target: str = "/p/app/?gate=g") -> list[Client]:
        """Requests that run, and stay at the backend's gate."""
        before = self.backend.active
        clients = self.flood(count, target)
        self.backend.wait_active(before + count)
        return clients

    def enqueue(self, target: str = "/p/file", tls: bool = False,
                **request: Any) -> Client:
        """A request that has joined the queue."""
        before = self.pool("p")["queued"]
        client = self.connect(tls).send(target, **request)
        self.wait_pool("p", queued=before + 1)
        return client

    def kept(self, tls: bool = False) -> Client:
        """An idle connection whose last request ran in the pool."""
        client = self.connect(tls)
        assert client.request("/p/file").status == 200
        return client

    def repeat(self, count: int, target: str = "/p/file",
               method: str = "GET") -> None:
        """So many requests succeed in turn. Like a browser, the client opens
        another connection only when the server says that it closes."""
        while count:
            with self.connect() as client:
                while count:
                    count -= 1
                    response = client.request(target, method)
                    assert response.status == 200
                    if closes(response):
                        break

    def settle(self, name: str = "p", **figures: int) -> None:
        """Wait for an idle pool; outcomes that are not named must be 0."""
        self.wait_pool(name, active=0, queued=0,
                       **{**dict.fromkeys(OUTCOMES, 0), **figures})

    def wait_held_or_refused(self, count: int) -> None:
        """Wait until so many are at the gate, in the queue or rejected."""
        def placed() -> int:
            figures = self.pool("p")
            return int(self.backend.active + figures["queued"]
                       + figures["rejected"])
        wait_until(lambda: placed() == count,
                   lambda: f"{count} requests in {self.pool('p')}")

    def wait_logged(self, line: str) -> None:
        wait_until(lambda: line in self.access_log(),
                   lambda: f"{line!r} in {self.access_log()[-20:]}")

    def wait_connections(self, **figures: int) -> None:
        wait_until(
            lambda: figures.items()
            <= dict(self.status()["connections"]).items(),
            lambda: f"{figures} in {self.status()['connections']}")

    def server_status(self) -> dict[str, str]:
        """mod_status's figures; needs MOD_STATUS."""
        page = self.get("/server-status?auto", headers=CLOSE).text
        return dict(re.findall(r"(.+): (.+)", page))

    def wait_workers(self, **figures: int) -> None:
        """Wait for so many `busy` or `idle` workers. The asking takes one."""
        wanted = {f"{name.title()}Workers": str(count)
                  for name, count in figures.items()}
        wait_until(lambda: wanted.items() <= self.server_status().items(),
                   lambda: f"{wanted} in {self.server_status()}")

    def wait_gone(self, pids: Sequence[int]) -> None:
        wait_until(lambda: not set(pids) & set(self.children()),
                   f"children {pids} to exit")
