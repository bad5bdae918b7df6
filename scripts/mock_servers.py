"""HTTP servers on loopback that are slow or misbehave on demand, and note every request."""

import contextlib
import http.client
import http.server
import socket
import ssl
import struct
import sys
import threading
import time
import urllib.parse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PIECE_BYTES = 1 << 20
BREAKS = ("reset", "stall", "reset-midway", "stall-midway", "short-body")
OTHER_RANGES = ("short-range", "later-range", "whole-file")
FAULTS = (*BREAKS, *OTHER_RANGES, "compressed", "web-page", "429", "500", "503")


@dataclass
class Request:
    host: str
    method: str
    target: str
    headers: dict[str, str]

    @property
    def path(self) -> str:
        return urllib.parse.unquote(urllib.parse.urlsplit(self.target).path)

    @property
    def key(self) -> tuple[str, ...]:
        """The same in each run."""
        return self.host, self.method, self.path, self.headers.get("range", "")

    @property
    def range(self) -> tuple[int, int] | None:
        """Its first and last byte."""
        if "range" not in self.headers:
            return None
        first, last = self.headers["range"].removeprefix("bytes=").split("-")
        return int(first), int(last or sys.maxsize)


@dataclass
class Answer:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    file: tuple[Path, int, int] | None = None  # in place of the body: a path, an offset and a size

    @property
    def size(self) -> int:
        return self.file[2] if self.file else len(self.body)


def file_answer(path: Path, request: Request, headers: dict[str, str]) -> Answer:
    size = path.stat().st_size
    if not request.range:
        return Answer(200, headers, file=(path, 0, size))
    first, last = request.range[0], min(request.range[1], size - 1)
    if first > last:
        return Answer(416, {"Content-Range": f"bytes */{size}"})
    return Answer(
        206, headers | {"Content-Range": f"bytes {first}-{last}/{size}"}, file=(path, first, last + 1 - first)
    )


@dataclass
class Network:
    """What all servers of one test or benchmark share."""

    delay: float = 0  # before each answer, and once more for a new connection
    bytes_per_second: float | None = None
    fault_for: Callable[[Request], str | None] = lambda request: None
    requests: list[Request] = field(default_factory=list)
    bytes_sent: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    free_at: float = 0

    def wait_to_send(self, size: int) -> None:
        with self.lock:
            self.bytes_sent += size
            # A sender that was woken late may catch up a little.
            start = max(self.free_at, time.monotonic() - 0.01)
            self.free_at = due = start + (size / self.bytes_per_second if self.bytes_per_second else 0)
        time.sleep(max(0, due - time.monotonic()))

    def forget(self) -> None:
        self.requests, self.bytes_sent = [], 0


def spoiled(fault: str | None, request: Request, answer_to: Callable[[Request], Answer]) -> Answer:
    if fault == "429":
        return Answer(429, {"RateLimit": '"resolvers";r=0;t=0'})
    if fault and fault.isdigit():
        return Answer(int(fault), {"Retry-After": "0"} if fault == "503" else {}, b"no")
    if fault == "web-page":
        return Answer(200, {"Content-Type": "text/html"}, b"<html>Please accept the terms of this network</html>")
    headers = dict(request.headers)
    if request.range and fault in ("short-range", "later-range"):
        first, last = request.range
        middle = (first + last + 1) // 2
        headers["range"] = f"bytes={first}-{middle}" if fault == "short-range" else f"bytes={middle}-{last}"
    if fault == "whole-file":
        headers.pop("range", None)
    answer = answer_to(Request(request.host, request.method, request.target, headers))
    if fault == "compressed" and answer.status == 206:
        return Answer(206, answer.headers | {"Content-Encoding": "gzip"}, b"\x1f" * answer.size)
    return answer


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def setup(self) -> None:
        super().setup()
        time.sleep(self.server.network.delay)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_GET(self) -> None:
        network = self.server.network
        request = Request(self.server.name, self.command, self.path, {k.lower(): v for k, v in self.headers.items()})
        with network.lock:
            network.requests.append(request)
            fault = network.fault_for(request)
        time.sleep(network.delay)
        if fault in ("reset", "stall"):
            return self.break_off(fault)
        answer = spoiled(fault, request, self.server.answer_to)
        self.send_response_only(answer.status)
        for name, value in ({"Content-Length": str(answer.size)} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.send_body(answer, answer.size // 2 if fault in BREAKS else answer.size)
        if fault in BREAKS:
            self.break_off(fault)

    def send_body(self, answer: Answer, size: int) -> None:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(answer.file[0].open("rb")) if answer.file else None
            for start in range(0, size, PIECE_BYTES):
                count = min(PIECE_BYTES, size - start)
                self.server.network.wait_to_send(count)
                if file and answer.file:
                    self.connection.sendfile(file, answer.file[1] + start, count)
                else:
                    self.wfile.write(answer.body[start : start + count])

    def break_off(self, fault: str) -> None:
        self.close_connection = True
        while fault.startswith("stall") and self.connection.recv(4096):  # until the client gives up
            pass
        if fault.startswith("reset"):
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 1024
    name: str
    url: str
    network: Network
    answer_to: Callable[[Request], Answer]

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # a client may hang up
            super().handle_error(request, client_address)


@contextlib.contextmanager
def serving(
    name: str,
    network: Network,
    answer_to: Callable[[Request], Answer],
    address: str = "127.0.0.1",
    tls: ssl.SSLContext | None = None,
) -> Iterator[Server]:
    with Server((address, 0), Handler) as server:
        server.name, server.network, server.answer_to = name, network, answer_to
        server.url = f"{'https' if tls else 'http'}://{address}:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def relay_to(*upstreams: str) -> Callable[[Request], Answer]:
    """Passes requests on with their headers, and so with their signatures. As a proxy, it serves these hosts alone."""

    def answer_to(request: Request) -> Answer:
        target = urllib.parse.urlsplit(request.target)
        hosts = [urllib.parse.urlsplit(url).netloc for url in upstreams]
        if target.netloc and target.netloc not in hosts:
            return Answer(403)
        with contextlib.closing(http.client.HTTPConnection(target.netloc or hosts[0])) as connection:
            connection.request(request.method, target._replace(scheme="", netloc="").geturl(), headers=request.headers)
            reply = connection.getresponse()
            headers = {name.title(): value for name, value in reply.getheaders() if name != "Transfer-Encoding"}
            return Answer(reply.status, headers, reply.read())

    return answer_to
