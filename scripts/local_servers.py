"""Starts llama.cpp's and Ollama's servers on loopback for the checks that need a real runtime."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class ServerError(Exception):
    pass


@dataclass
class Server:
    port: int

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """POSTs `body`, or GETs without one, and returns the JSON reply."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}", data, {"Content-Type": "application/json"}
        )
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=300) as reply:
                return json.loads(reply.read().decode(errors="replace"))
        except urllib.error.HTTPError as error:
            raise ServerError(error.read().decode(errors="replace")) from error


def in_private_network() -> bool:
    return "TOGGUF_PRIVATE_NETWORK" in os.environ


def enter_private_network() -> None:
    """Runs this script again in a network namespace that has loopback alone."""
    if not in_private_network():
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        command = ["unshare", "--net", *as_root, sys.executable, *sys.argv]
        os.execvpe("unshare", command, os.environ | {"TOGGUF_PRIVATE_NETWORK": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True, env={"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"})


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def serving(
    command: Sequence[str | Path], port: int, ready: str, env: dict[str, str] | None = None
) -> Iterator[Server]:
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env, start_new_session=True)
        try:
            server, deadline = Server(port), time.monotonic() + 120
            while True:
                with contextlib.suppress(OSError, ServerError):
                    server.ask(ready)
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise ServerError(f"{command[0]} did not start: {log.read()[-600:].decode(errors='replace')}")
                time.sleep(0.05)
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def llama_server(prefix: Path, model: Path, *flags: str) -> contextlib.AbstractContextManager[Server]:
    port = free_port()
    address = ["--host", "127.0.0.1", "--port", str(port)]
    command = [str(prefix / "bin/llama-server"), "-m", str(model), *address, "-np", "1", "-t", "1", "--no-warmup"]
    return serving([*command, *flags], port, "/health")


def ollama_server(prefix: Path, home: Path) -> contextlib.AbstractContextManager[Server]:
    """Its store is `home`/store."""
    port = free_port()
    env = {"HOME": str(home), "OLLAMA_MODELS": str(home / "store"), "OLLAMA_HOST": f"127.0.0.1:{port}"}
    return serving([prefix / "bin/ollama", "serve"], port, "/api/version", env | {"OLLAMA_NO_CLOUD": "1"})
