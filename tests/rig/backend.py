"""An HTTP backend that holds requests for as long as it is told to.

On any path, the query says what to do:

    gate=NAME     wait until Backend.open(NAME) or Backend.release(NAME)
    delay=S       wait S seconds
    status=N      answer with this status
    size=N        answer with pattern(N); otherwise with the request's body,
                  or "ok\\n" if it has none
    chunks=N      send the answer in N chunks
    pause=NAME    with chunks: wait at this gate after the first chunk
    drop=1        close the connection with no answer

A WebSocket upgrade is accepted, and its short messages are echoed.
"""
import asyncio
import base64
import contextlib
import hashlib
import random
import threading
from collections import defaultdict
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from .http1 import chunk
from .system import HOST, allow_many_sockets, wait_until

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def pattern(size: int) -> bytes:
    """Repeatable bytes in which a lost or moved block shows."""
    return random.Random(size).randbytes(size)


@dataclass
class Seen:
    method: str
    target: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes = b""


class _Gate:
    def __init__(self) -> None:
        self._open = False
        self._passes = asyncio.Semaphore(0)

    def open(self) -> None:
        self._open = True
        self.release()

    def release(self) -> None:
        self._passes.release()

    async def wait(self) -> None:
        await self._passes.acquire()
        if self._open:
            self.release()


class Backend:
    """Runs on a thread of its own. Gates start closed.

    `active` counts the requests held at a gate or by a delay, `peak` is its
    highest value, and `seen` lists requests in order of arrival unless
    `record` is off.
    """

    def __init__(self, record: bool = True, port: int = 0) -> None:
        allow_many_sockets()
        self.active = 0
        self.peak = 0
        self.seen: list[Seen] = []
        self._record = record
        self._gates: defaultdict[str, _Gate] = defaultdict(_Gate)
        self._tasks: set[object] = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, HOST, port, backlog=4096))
        self.port: int = self._server.sockets[0].getsockname()[1]
        self.url = f"http://{HOST}:{self.port}"
        self._thread = threading.Thread(target=self._loop.run_forever,
                                        daemon=True)
        self._thread.start()

    def __enter__(self) -> "Backend":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._end(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def open(self, gate: str) -> None:
        """Let every request through this gate, from now on."""
        self._loop.call_soon_threadsafe(lambda: self._gates[gate].open())

    def release(self, gate: str) -> None:
        """Let one request through this gate."""
        self._loop.call_soon_threadsafe(lambda: self._gates[gate].release())

    def wait_active(self, count: int) -> None:
        wait_until(lambda: self.active == count,
                   lambda: f"{count} requests at the backend, "
                           f"which has {self.active}")

    async def _end(self) -> None:
        # asyncio leaks a connection that it accepts just as the server closes.
        self._loop.remove_reader(self._server.sockets[0])
        await asyncio.sleep(0)
        self._server.close()
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.sleep(0)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await asyncio.sleep(0)

    async def _serve(self, reader: asyncio.StreamReader,
                     writer: asyncio.StreamWriter) -> None:
        # The loop refers to tasks weakly.
        self._tasks.add(asyncio.current_task())
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            while await self._exchange(reader, writer):
                pass
        writer.close()
        self._tasks.discard(asyncio.current_task())

    async def _exchange(self, reader: asyncio.StreamReader,
                        writer: asyncio.StreamWriter) -> bool:
        """Serve one request, and say whether another may follow."""
        request = await _read_request(reader, writer)
        if self._record:
            self.seen.append(request)
        await self._hold(request.query)
        if "drop" in request.query:
            return False
        if request.headers.get("upgrade", "").lower() == "websocket":
            await _echo_websocket(request, reader, writer)
        await self._answer(request, writer)
        return request.headers.get("connection", "").lower() != "close"

    async def _hold(self, query: dict[str, str]) -> None:
        self.active += 1
        self.peak = max(self.peak, self.active)
        try:
            if "gate" in query:
                await self._gates[query["gate"]].wait()
            if "delay" in query:
                await asyncio.sleep(float(query["delay"]))
        finally:
            self.active -= 1

    async def _answer(self, request: Seen,
                      writer: asyncio.StreamWriter) -> None:
        query = request.query
        body = (pattern(int(query["size"])) if "size" in query
                else request.body or b"ok\n")
        head = (b"HTTP/1.1 %d Answer\r\nContent-Type: text/plain\r\n"
                % int(query.get("status", 200)))
        if "chunks" in query and request.method != "HEAD":
            writer.write(head + b"Transfer-Encoding: chunked\r\n\r\n")
            step = -(-len(body) // int(query["chunks"]))
            for start in range(0, len(body), step):
                writer.write(chunk(body[start:start + step]))
                await writer.drain()
                if start == 0 and "pause" in query:
                    await self._gates[query["pause"]].wait()
            writer.write(chunk(b""))
        else:
            writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body)
                         + (b"" if request.method == "HEAD" else body))
        await writer.drain()


async def _read_request(reader: asyncio.StreamReader,
                        writer: asyncio.StreamWriter) -> Seen:
    head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
    first, *lines = head.rstrip().split("\r\n")
    method, target, _ = first.split(" ")
    headers = {name.lower(): value.strip() for name, _, value
               in (line.partition(":") for line in lines)}
    if headers.get("expect", "").lower() == "100-continue":
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    if headers.get("transfer-encoding") == "chunked":
        parts = []
        while size := int(await reader.readuntil(b"\r\n"), 16):
            parts.append((await reader.readexactly(size + 2))[:-2])
        await reader.readuntil(b"\r\n")
        body = b"".join(parts)
    else:
        body = await reader.readexactly(int(headers.get("content-length", 0)))
    return Seen(method, target, dict(parse_qsl(urlsplit(target).query)),
                headers, body)


async def _echo_websocket(request: Seen, reader: asyncio.StreamReader,
                          writer: asyncio.StreamWriter) -> None:
    """Ends only by an exception, when the peer closes."""
    key = request.headers["sec-websocket-key"] + WEBSOCKET_GUID
    writer.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n"
                 b"Connection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n"
                 % base64.b64encode(hashlib.sha1(key.encode()).digest()))
    while True:
        kind, size, *mask = await reader.readexactly(6)
        data = await reader.readexactly(size & 0x7f)
        writer.write(bytes([kind, len(data)]) + bytes(
            byte ^ mask[i % 4] for i, byte in enumerate(data)))
