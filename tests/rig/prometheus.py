"""A private Prometheus, and its promtool."""
import subprocess
from typing import Any, Mapping
from urllib.parse import urlencode

from .http1 import Client, Response
from .system import HOST, Service, find_installed, free_port


def promtool(*arguments: str,
             given: str = "") -> "subprocess.CompletedProcess[str]":
    """All that it prints is in `stdout`."""
    return subprocess.run(
        [str(find_installed("/usr/bin", "promtool")), *arguments], text=True,
        input=given, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


class Prometheus(Service):
    """`files` has the text of prometheus.yml, and of the files it names."""

    def __init__(self, files: Mapping[str, str]) -> None:
        program = find_installed("/usr/bin", "prometheus")
        super().__init__("prometheus")
        self.port = free_port()
        for name, text in files.items():
            (self.root / name).write_text(text)
        self.launch([str(program), f"--config.file={self.root}/prometheus.yml",
                     f"--storage.tsdb.path={self.root}/data",
                     f"--web.listen-address={HOST}:{self.port}",
                     "--scrape.discovery-reload-interval=100ms"],
                    lambda: self._get("/-/ready").status == 200)

    def api(self, path: str, **parameters: str) -> Any:
        """The data that /api/v1/PATH answers."""
        answer = self._get(f"/api/v1/{path}?{urlencode(parameters)}").json()
        if answer["status"] != "success":
            raise ValueError(f"{parameters}: {answer['error']}")
        return answer["data"]

    def query(self, expression: str) -> list[float]:
        """The present value of each series in the result."""
        return [float(series["value"][1])
                for series in self.api("query", query=expression)["result"]]

    def _get(self, target: str) -> Response:
        with Client(self.port) as client:
            return client.request(target)
