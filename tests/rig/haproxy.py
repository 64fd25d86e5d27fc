"""A private HAProxy."""
import csv
import socket

from .system import HOST, Service, find_installed, free_port


class HAProxy(Service):
    """`config` is a whole haproxy.cfg, whose frontend has `bind "${BIND}"`."""

    def __init__(self, config: str) -> None:
        program = find_installed("/usr/sbin", "haproxy")
        super().__init__("haproxy")
        self.port = free_port()
        self.url = f"http://{HOST}:{self.port}"
        self._socket = self.root / "stats.sock"
        path = self.root / "haproxy.cfg"
        path.write_text(f"global\n    stats socket {self._socket}\n{config}\n")
        self.launch([str(program), "-db", "-f", str(path)], self._statistics,
                    {"BIND": f"{HOST}:{self.port}"})

    def states(self, backend: str) -> dict[str, str]:
        """Each server's state, such as "UP", "UP 1/2" or "DOWN"."""
        return {row["svname"]: row["status"] for row in self._statistics()
                if row["# pxname"] == backend and row["svname"] != "BACKEND"}

    def _statistics(self) -> list[dict[str, str]]:
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(str(self._socket))
            sock.sendall(b"show stat\n")
            with sock.makefile() as lines:
                return list(csv.DictReader(lines))
