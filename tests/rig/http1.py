"""An HTTP/1.1 client that leaves the socket in the caller's hands."""
import json
import select
import socket
import ssl
import struct
from dataclasses import dataclass, field
from typing import Any, Iterable, Mapping, Optional, Union

from .system import HOST, PATIENCE

Body = Union[None, bytes, Iterable[bytes]]
"""Bytes go with a Content-Length, and any other iterable as chunks."""
Headers = Optional[Mapping[str, str]]


class Closed(ConnectionError):
    """The server closed the connection before a response was complete."""


@dataclass
class Response:
    status: int
    fields: list[tuple[str, str]] = field(default_factory=list)
    body: bytes = b""
    reason: str = ""

    @property
    def headers(self) -> dict[str, str]:
        """The fields by lower-case name."""
        return {name.lower(): value for name, value in self.fields}

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.body)


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def encode_request(method: str, target: str, headers: Headers = None,
                   body: Body = None, version: str = "1.1") -> bytes:
    fields = {"Host": "localhost"}
    if body is None:
        payload = b""
    elif isinstance(body, bytes):
        fields["Content-Length"] = str(len(body))
        payload = body
    else:
        fields["Transfer-Encoding"] = "chunked"
        payload = b"".join(map(chunk, body)) + chunk(b"")
    fields.update(headers or {})
    lines = [f"{method} {target} HTTP/{version}"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join(lines + ["", ""]).encode("latin-1") + payload


def open_socket(port: int, tls: bool, protocol: str, timeout: float,
                receive_buffer: int = 0) -> socket.socket:
    sock = socket.socket()
    sock.settimeout(timeout)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if receive_buffer:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    try:
        sock.connect((HOST, port))
    except OSError:
        sock.close()
        raise
    if not tls:
        return sock
    # The peer is the rig's own server, with a throw-away certificate.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols([protocol])
    return context.wrap_socket(sock, server_hostname="localhost")


class Client:
    """One connection. `send` and `read` are apart, so requests can wait."""

    def __init__(self, port: int, tls: bool = False,
                 timeout: float = PATIENCE, receive_buffer: int = 0) -> None:
        self.sock = open_socket(port, tls, "http/1.1", timeout, receive_buffer)
        self._in = self.sock.makefile("rb")

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._in.close()
        self.sock.close()

    def reset(self) -> None:
        """Hang up with a TCP reset."""
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                             struct.pack("ii", 1, 0))
        self.close()

    def half_close(self) -> "Client":
        self.sock.shutdown(socket.SHUT_WR)
        return self

    def send(self, target: str, method: str = "GET", headers: Headers = None,
             body: Body = None) -> "Client":
        self.sock.sendall(encode_request(method, target, headers, body))
        return self

    def request(self, target: str, method: str = "GET",
                headers: Headers = None, body: Body = None) -> Response:
        return self.send(target, method, headers, body).read(method)

    def read(self, method: str = "GET") -> Response:
        """The next response, which may be an interim one."""
        response = self.read_head()
        if (method != "HEAD" and response.status >= 200
                and response.status not in (204, 304)):
            self.read_body(response)
        return response

    def read_head(self) -> Response:
        version, status, reason = self._line().split(" ", 2)
        if version != "HTTP/1.1":
            raise ValueError(f"not a status line: {version!r}")
        response = Response(int(status), reason=reason)
        while line := self._line():
            name, _, value = line.partition(":")
            response.fields.append((name, value.strip()))
        return response

    def read_body(self, response: Response) -> Response:
        headers = response.headers
        if headers.get("transfer-encoding") == "chunked":
            response.body = b"".join(iter(self.read_chunk, b""))
        elif "content-length" in headers:
            response.body = self.read_bytes(int(headers["content-length"]))
        else:
            response.body = self.read_to_end()
        return response

    def read_chunk(self) -> bytes:
        """The next chunk of a body; empty at its end."""
        data = self.read_bytes(int(self._line(), 16))
        while self._line():
            pass
        return data

    def read_bytes(self, count: int) -> bytes:
        data = self._in.read(count)
        if len(data) < count:
            raise Closed(f"closed after {len(data)} of {count} bytes")
        return data

    def read_to_end(self) -> bytes:
        """Whatever arrives until the server closes the connection."""
        return self._in.read()

    def readable(self, timeout: float = 0) -> bool:
        """Whether the kernel holds bytes, or the end, for this socket."""
        poll = select.poll()
        poll.register(self.sock, select.POLLIN)
        return bool(poll.poll(timeout * 1000))

    def upgrade_to_websocket(self, target: str) -> Response:
        return self.request(target, headers={
            "Connection": "Upgrade", "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "dHBvb2wgdGVzdCBub25jZQ=="})

    def websocket_echo(self, message: bytes) -> bytes:
        """Send one message of under 126 bytes, and return the answer."""
        mask = bytes(4)
        self.sock.sendall(bytes([0x82, 0x80 | len(message)]) + mask + message)
        return self.read_bytes(self.read_bytes(2)[1])

    def _line(self) -> str:
        line = self._in.readline()
        if not line.endswith(b"\r\n"):
            raise Closed(f"closed after {line!r}")
        return line[:-2].decode("latin-1")
