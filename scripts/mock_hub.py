"""A Hugging Face Hub on loopback: small files come from the Hub itself, weights by signed links from a second host."""

import contextlib
import hashlib
import json
import os
import re
import secrets
import ssl
import time
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mock_servers import Answer, Network, Request, file_answer, serving

LARGE_SUFFIXES = (".safetensors", ".bin", ".gguf")
# Each gives a repository, what is asked of it, a revision and a file.
ROUTES = (
    r"/api/models/([^/]+/[^/]+)/(revision|tree)/([^/]+)()",
    r"/api/resolve-cache/((?:datasets/)?[^/]+/[^/]+)/()([0-9a-f]{40})/(.+)",
    r"/((?:datasets/)?[^/]+/[^/]+)/(resolve)/([^/]+)/(.+)",
)
TREE_PAGE = 3


@dataclass
class Repository:
    folder: Path
    commit: str = "c0ffee" + "1" * 34
    access: str = "public"  # or "gated" or "private"
    branches: tuple[str, ...] = ("main",)

    def names(self) -> list[str]:
        return sorted(str(file.relative_to(self.folder)) for file in self.folder.rglob("*") if file.is_file())

    def etag(self, name: str) -> str:
        status = (self.folder / name).stat()
        return hashlib.sha256(f"{name} {status.st_size} {status.st_mtime_ns}".encode()).hexdigest()

    def tree_entry(self, name: str) -> dict[str, object]:
        return {"type": "file", "path": name, "size": (self.folder / name).stat().st_size, "oid": self.etag(name)[:40]}


@dataclass
class Link:
    repository: Repository
    name: str
    only_range: str | None
    uses_left: float


def refusal(status: int, code: str) -> Answer:
    return Answer(status, {"X-Error-Code": code})


def json_answer(value: object) -> Answer:
    return Answer(200, {"Content-Type": "application/json"}, json.dumps(value).encode())


@dataclass
class Hub:
    network: Network
    url: str = ""
    storage_url: str = ""
    token: str = field(default_factory=lambda: "hf_" + secrets.token_hex(16))
    repositories: dict[str, Repository] = field(default_factory=dict)
    listing: str = "exact"  # or "tree", "none", or "stale" for one of another commit, which lacks most files
    is_mirror: bool = False  # serves every file itself, under any revision, and says nothing of a missing one
    link_uses: float = float("inf")  # before it expires
    links_need_a_range: bool = False  # so that one resolved without it serves no part of the file
    quota: tuple[int, int] | None = None  # resolves, and the seconds of their window
    links: dict[str, Link] = field(default_factory=dict)
    window: tuple[float, int] = (0, 0)
    refused_resolves: int = 0

    def environment(self, home: Path) -> dict[str, str]:
        """For a program that is to use this Hub, an empty cache, and no setting of the user's."""
        prefixes = ("HF_", "HUGGING", "TRANSFORMERS_", "TOGGUF_HTTP_")
        kept = {k: v for k, v in os.environ.items() if not k.startswith(prefixes) and not k.lower().endswith("_proxy")}
        return kept | {"HF_ENDPOINT": self.url, "HF_HOME": str(home)}

    def resolves(self) -> int:
        """The requests that count against the quota."""
        return sum(request.host == "hub" and "/resolve/" in request.path for request in self.network.requests)

    def answer_as_hub(self, request: Request) -> Answer:
        path = urllib.parse.urlsplit(request.target).path
        match = next(filter(None, (re.fullmatch(route, path) for route in ROUTES)), None)
        if not match:
            return Answer(404)
        repository_id, kind, revision, name = map(urllib.parse.unquote, match.groups())
        if kind == "resolve" and (wait := self.seconds_over_quota()):
            return Answer(429, {"RateLimit": f'"resolvers";r=0;t={wait}'})
        authorization = request.headers.get("authorization")
        if authorization not in (None, f"Bearer {self.token}"):
            return Answer(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        repository = self.repositories.get(repository_id)
        if repository is None or (repository.access == "private" and not authorization):
            return refusal(404 if authorization else 401, "RepoNotFound")
        if revision not in (*repository.branches, repository.commit) and not self.is_mirror:
            return refusal(404, "RevisionNotFound")
        if kind in ("revision", "tree"):
            return self.list_files(repository_id, repository, kind, request)
        if repository.access == "gated" and not authorization:
            return refusal(401, "GatedRepo")
        return self.resolve(repository_id, name, request, is_final=self.is_mirror or kind != "resolve")

    def seconds_over_quota(self) -> int:
        if not self.quota:
            return 0
        with self.network.lock:
            now = time.monotonic()
            end, used = self.window if now < self.window[0] else (now + self.quota[1], 0)
            self.window = end, used + 1
            self.refused_resolves += used >= self.quota[0]
            return int(end - now) + 1 if used >= self.quota[0] else 0

    def list_files(self, repository_id: str, repository: Repository, kind: str, request: Request) -> Answer:
        names = repository.names()
        if kind == "revision" and self.listing in ("exact", "stale"):
            commit, names = (repository.commit, names) if self.listing == "exact" else ("0" * 40, ["config.json"])
            return json_answer({"id": repository_id, "sha": commit, "siblings": [{"rfilename": n} for n in names]})
        if kind == "tree" and self.listing in ("exact", "tree"):
            start = int(urllib.parse.parse_qs(urllib.parse.urlsplit(request.target).query).get("cursor", ["0"])[0])
            end = start + TREE_PAGE
            answer = json_answer([repository.tree_entry(name) for name in names[start:end]])
            if end < len(names):
                answer.headers["Link"] = f'<{self.url}{request.path}?recursive=true&cursor={end}>; rel="next"'
            return answer
        return Answer(404)

    def resolve(self, repository_id: str, name: str, request: Request, is_final: bool) -> Answer:
        repository = self.repositories[repository_id]
        path, commit = repository.folder / name, {"X-Repo-Commit": repository.commit}
        if not path.is_file():
            return Answer(404, {} if self.is_mirror else commit | {"X-Error-Code": "EntryNotFound"})
        etag = f'"{repository.etag(name)}"'
        if is_final:
            return file_answer(path, request, commit | {"ETag": etag})
        headers = commit | {"X-Linked-Etag": etag}
        if not name.endswith(LARGE_SUFFIXES):
            place = urllib.parse.quote(f"/api/resolve-cache/{repository_id}/{repository.commit}/{name}")
            return Answer(307, headers | {"Location": place})
        signature = "signature" + secrets.token_hex(16)
        only_range = request.headers.get("range", "" if self.links_need_a_range else None)
        self.links[signature] = Link(repository, name, only_range, self.link_uses)
        place = f"{self.storage_url}/{urllib.parse.quote(name)}?{signature}"
        return Answer(302, headers | {"X-Linked-Size": str(path.stat().st_size), "Location": place})

    def answer_as_storage(self, request: Request) -> Answer:
        link = self.links.get(urllib.parse.urlsplit(request.target).query)
        if not link or link.uses_left <= 0 or link.only_range not in (None, request.headers.get("range", "")):
            return Answer(403, body=f"Access denied to {request.target}".encode())
        link.uses_left -= 1
        etag = f'"stored-{link.repository.etag(link.name)}"'
        return file_answer(link.repository.folder / link.name, request, {"ETag": etag})


@contextlib.contextmanager
def mock_hub(network: Network | None = None, tls: ssl.SSLContext | None = None) -> Iterator[Hub]:
    hub = Hub(network or Network())
    with (
        serving("hub", hub.network, hub.answer_as_hub, tls=tls) as front,
        serving("storage", hub.network, hub.answer_as_storage, "127.0.0.2", tls) as storage,
    ):
        hub.url, hub.storage_url = front.url, storage.url
        yield hub
