"""A file server on loopback that fails as Zenodo does."""

from collections import deque
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import NamedTuple

import pytest


class Fault(NamedTuple):
    """How one response fails: with an error `status`, or by closing after `body_bytes` of its body."""

    status: int | None = None
    retry_after: str | None = None
    body_bytes: int | None = None
    range_bytes: int | None = None  # a valid 206 for fewer bytes than were requested
    has_length: bool = True  # whether it has a Content-Length


_NO_FAULT = Fault()


class LoggedRequest(NamedTuple):
    status: int
    range_start: int | None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, header = self.server, self.headers["Range"]
        self.range_start = int(header.removeprefix("bytes=").removesuffix("-")) if header else None
        content = server.files.get(self.path.partition("?")[0])
        if self.headers.get("User-Agent", "python").lower().startswith("python"):
            return self.send_reply(403)
        if content is None:
            return self.send_reply(404)
        fault = server.faults.popleft() if server.faults else _NO_FAULT
        if fault.status:
            return self.send_reply(
                fault.status, {"Retry-After": fault.retry_after} if fault.retry_after else {}
            )
        if self.range_start is None or not server.accepts_ranges:
            return self.send_reply(200, {}, content, fault)
        if self.range_start >= len(content):
            return self.send_reply(416, {"Content-Range": f"bytes */{len(content)}"})
        body = content[self.range_start :][: fault.range_bytes]
        headers = {
            "Content-Range": f"bytes {self.range_start}-{self.range_start + len(body) - 1}/{len(content)}"
        }
        return self.send_reply(206, headers, body, fault)

    def send_reply(self, status, headers=None, body=b"", fault=_NO_FAULT):
        self.server.requests.append(LoggedRequest(status, self.range_start))
        self.send_response_only(status)
        length = {"Content-Length": len(body)} if fault.has_length else {}
        for name, value in ((headers or {}) | length).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: fault.body_bytes])


@contextmanager
def serve_files(files):
    """Yield a server of `files`, a mapping of URL paths to bytes. It rejects Python's default User-Agents.

    Each response takes the next of `server.faults`, and is logged in `server.requests`.
    """
    with HTTPServer(("127.0.0.1", 0), _Handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.faults, server.requests, server.accepts_ranges = files, deque(), [], True
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def get_url_path(remote_file):
    return f"/records/{remote_file.record}/files/{remote_file.name}"
