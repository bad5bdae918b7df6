"""Passes requests on to a server on loopback, and spoils those that it is told to."""

import contextlib
import http.client
import http.server
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

# After the last three, the server has done the work.
FAULTS = ("reset", "stall", "slow-down", "error-inside", "flipped-bit", "lost-answer", "short-answer", "silence")


@dataclass
class Proxy:
    url: str = ""
    # Gets each request's number, method and path, and names its fault or none.
    choose: Callable[[int, str, str], str | None] = lambda *_: None
    requests: list[tuple[str, str]] = field(default_factory=list)
    bytes_uploaded: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def begin(self, choose: Callable[[int, str, str], str | None] = lambda *_: None) -> None:
        self.choose, self.requests, self.bytes_uploaded = choose, [], 0


def handler_for(proxy: Proxy, port: int) -> type[http.server.BaseHTTPRequestHandler]:
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *_: Any) -> None:
            pass

        def handle(self) -> None:
            with contextlib.suppress(OSError, http.client.HTTPException):
                super().handle()

        def reset(self) -> None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True

        def answer(self, status: int, headers: list[tuple[str, str]], body: bytes, length: str | None = None) -> None:
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.send_header("Content-Length", length or str(len(body)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        def serve(self) -> None:
            size = int(self.headers["Content-Length"] or 0)
            body = self.rfile.read(size)
            with proxy.lock:
                fault = proxy.choose(len(proxy.requests), self.command, self.path)
                proxy.requests.append((self.command, self.path))
                proxy.bytes_uploaded += len(body) if self.command == "PUT" else 0
            if fault == "stall":
                self.rfile.read()  # until the client gives up
            if fault in ("reset", "stall") or len(body) < size:
                return self.reset()
            if fault == "slow-down":
                return self.answer(503, [], b"<Error><Code>SlowDown</Code></Error>")
            if fault == "error-inside":
                status = 200 if self.command == "POST" or "x-amz-copy-source" in self.headers else 500
                return self.answer(status, [], b"  <Error><Code>InternalError</Code></Error>")
            if fault == "flipped-bit" and self.command == "PUT" and body:
                body = body[:-1] + bytes([body[-1] ^ 1])
            # With the client's Host header, which is signed.
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
                server.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
                reply = server.getresponse()
                text = reply.read()
            if fault == "silence":
                self.rfile.read()
            if fault in ("lost-answer", "silence"):
                return self.reset()
            self.close_connection = fault == "short-answer"
            length = reply.getheader("Content-Length") or str(len(text))
            self.answer(reply.status, reply.getheaders(), text[:-9] if self.close_connection else text, length)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    return Handler


@contextlib.contextmanager
def faulty_proxy(port: int) -> Iterator[Proxy]:
    class Server(http.server.ThreadingHTTPServer):
        request_queue_size = 128

    proxy = Proxy()
    with Server(("127.0.0.1", 0), handler_for(proxy, port)) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
