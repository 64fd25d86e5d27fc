"""The server under soak, its pools and its backends."""
import functools
from collections.abc import Sequence

from rig import Backend, Httpd, free_port, pattern

POOLS = {
    "quick": "MaxThreads 4, QueueSize 32",
    "slow": "MaxThreads 2, QueueSize 3, QueueTimeout 150ms",
    "oldest": "MaxThreads 1, QueueSize 1, RejectPolicy DiscardOldest",
    "discard": "MaxThreads 1, QueueSize 0, RejectPolicy Discard",
    "caller": "MaxThreads 1, QueueSize 0, RejectPolicy CallerRuns",
    "spill": "MaxThreads 1, QueueSize 1, Overflow slow",
    "smart": "MaxThreads 3, QueueSize 4, QueueTimeout 200ms, AutoSize On, "
             "QueueOrder Adaptive, FairKey %{REMOTE_PORT}, KeyMaxThreads 1, "
             "Priority High %{HTTPS}=='on'",
    "bare": "MaxThreads 3, QueueSize 8, Buffering Off, CoreThreads 0",
}
OVERFLOW = {"spill": "slow"}
SIZES = (10, 3000, 70_000, 400_000)
LOG_FORMAT = "%P %>s %{tpool-name}n %{tpool-outcome}n %q"

content = functools.cache(pattern)


def _pool(name: str, settings: str) -> str:
    lines = [f"TPool{line}"
             for line in [*settings.split(", "), "IdleTimeout 100ms"]]
    return "\n".join([f"<TPool {name}>", *lines, "</TPool>",
                      f"<Location /{name}/>", f"TPoolUse {name}",
                      "</Location>"])


class Server(Httpd):
    """Under each pool's name, and under /none/, are files named by their size,
    `app` on a steady backend, and `frail` on one that dies."""

    def __init__(self, mpm: str, steady: Backend) -> None:
        self._steady = steady
        self._frail_port = free_port()
        self.http2 = mpm != "prefork"
        super().__init__(
            mpm=mpm, modules=["proxy", "proxy_http"], tls=True, children=2,
            threads=8, http2=self.http2, access_log=LOG_FORMAT)
        self.configure(self.text())
        for place in [*POOLS, "none"]:
            for size in SIZES:
                self.write(f"{place}/{size}", content(size))
        self._frail = Backend(record=False, port=self._frail_port)

    def text(self, more: Sequence[str] = (), spare_pool: str = "") -> str:
        """Backend connections close, and free memory goes back early, so that
        a server at rest holds little besides what it has leaked."""
        backends = {"app": self._steady.port, "frail": self._frail_port}
        return "\n".join([
            "MaxMemFree 64", "SendBufferSize 16384", "KeepAliveTimeout 1",
            "LogLevel warn proxy:crit proxy_http:crit",
            *(f"ProxyPass /{place}/{name} http://127.0.0.1:{port}/ retry=0 "
              "disablereuse=On upgrade=websocket"
              # It may leave a connection open as it dies.
              + " timeout=2" * (name == "frail")
              for place in [*POOLS, "none"]
              for name, port in backends.items()),
            *(_pool(*entry) for entry in POOLS.items()),
            _pool(spare_pool, "MaxThreads 1") if spare_pool else "", *more])

    def end_backend(self) -> None:
        self._frail.close()

    def revive_backend(self) -> None:
        self._frail = Backend(record=False, port=self._frail_port)

    def close(self) -> None:
        self.end_backend()
        super().close()
