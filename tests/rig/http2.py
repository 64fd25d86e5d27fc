"""An HTTP/2 client whose streams can wait, and be reset, one by one."""
from typing import Any

import h2.config  # type: ignore
import h2.connection  # type: ignore
import h2.events  # type: ignore

from .http1 import Closed, Headers, Response, open_socket
from .system import PATIENCE


class StreamReset(ConnectionError):
    """The server reset the stream."""


class _Connection(h2.connection.H2Connection):  # type: ignore
    def _receive_goaway_frame(self, _: object) -> tuple[list[Any], list[Any]]:
        """h2 would refuse the answers that may still follow a GOAWAY."""
        return [], []


class H2Client:
    """One connection: h2 over TLS, or h2c by prior knowledge."""

    def __init__(self, port: int, tls: bool = False,
                 timeout: float = PATIENCE) -> None:
        self.sock = open_socket(port, tls, "h2", timeout)
        self._scheme = "https" if tls else "http"
        self._responses: dict[int, Response] = {}
        self._ended: set[int] = set()
        self._reset: set[int] = set()
        self._h2 = _Connection(
            h2.config.H2Configuration(header_encoding="latin-1"))
        self._h2.initiate_connection()
        self._flush()

    def __enter__(self) -> "H2Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.sock.close()

    def send(self, target: str, method: str = "GET", body: bytes = b"",
             headers: Headers = None) -> int:
        """Start a request, and return its stream."""
        stream: int = self._h2.get_next_available_stream_id()
        self._h2.send_headers(stream, [
            (":method", method), (":path", target), (":scheme", self._scheme),
            (":authority", "localhost"), *(headers or {}).items()],
            end_stream=not body)
        self._flush()
        while body:
            room = min(self._h2.local_flow_control_window(stream),
                       self._h2.max_outbound_frame_size)
            if room:
                part, body = body[:room], body[room:]
                self._h2.send_data(stream, part, end_stream=not body)
                self._flush()
            else:
                self._receive()
        return stream

    def read(self, stream: int) -> Response:
        while stream not in self._ended:
            if stream in self._reset:
                raise StreamReset(f"stream {stream}")
            self._receive()
        return self._responses[stream]

    def request(self, target: str, method: str = "GET",
                body: bytes = b"") -> Response:
        return self.read(self.send(target, method, body))

    def reset(self, stream: int) -> None:
        cancel = 8
        self._h2.reset_stream(stream, cancel)
        self._flush()

    def leave_when_told(self) -> None:
        """Wait for the server to end the connection, and close it."""
        while self.sock.recv(65536):
            pass
        self.close()

    def _flush(self) -> None:
        if data := self._h2.data_to_send():
            self.sock.sendall(data)

    def _receive(self) -> None:
        data = self.sock.recv(65536)
        if not data:
            raise Closed("closed with streams open")
        for event in self._h2.receive_data(data):
            self._note(event)
        self._flush()

    def _note(self, event: Any) -> None:
        if isinstance(event, h2.events.ResponseReceived):
            (_, status), *fields = event.headers
            self._responses[event.stream_id] = Response(int(status), fields)
        elif isinstance(event, h2.events.DataReceived):
            self._responses[event.stream_id].body += event.data
            self._h2.acknowledge_received_data(event.flow_controlled_length,
                                               event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            self._ended.add(event.stream_id)
        elif isinstance(event, h2.events.StreamReset):
            self._reset.add(event.stream_id)
