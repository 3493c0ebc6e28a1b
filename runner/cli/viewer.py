"""Serves the page live, on loopback. It only reads the store.

Any user of the machine, and any page in the browser, can connect to loopback. So the address holds a secret,
without which nothing is served. It is in the path because a cookie would also go to other ports' servers.
"""

import re
import secrets
import socketserver
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs

import orjson

from evaluators.reports.page.content import Content
from evaluators.reports.page.document import document
from evaluators.reports.running import journal_states, store_version
from evaluators.store import Store
from harness_core.errors import BadInput

_LOOPBACK = "127.0.0.1"
# With any port, since a tunnel may forward another.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Viewer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    # Ctrl-C does not wait for a long piece of work to end.
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, stores: Sequence[Store], read: Callable[[], Content], port: int = 0) -> None:
        self.secret = secrets.token_urlsafe(24)
        self._stores = stores
        self._read = read
        self._reading = threading.Lock()
        # Read now, so that a bad argument is refused before an address is printed.
        self._version = store_version(self._stores)
        self._content = read()
        try:
            super().__init__((_LOOPBACK, port), _Request)
        except OSError as error:
            raise BadInput(f"Port {port} cannot be used ({error.strerror}). Choose another --port.") from None

    @property
    def address(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_address[1]}/{self.secret}/"

    def answer(self, name: str, arguments: Sequence[str]) -> Any:
        if name == "pulse":
            journals = {id: state for store in self._stores for id, state in journal_states(store).items()}
            return {"version": store_version(self._stores), "journals": journals}
        with self._reading:
            if (version := store_version(self._stores)) != self._version:
                self._content, self._version = self._read(), version
            content = self._content
        return content.answer(name, *arguments)


class _Request(BaseHTTPRequestHandler):
    server: Viewer
    # Seconds after which a silent connection is closed, so that it does not keep its thread.
    timeout = 60

    def handle(self) -> None:
        with suppress(ConnectionError):  # The browser has closed the page.
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        secret, slash, name = path.removeprefix("/").partition("/")
        if not self._is_allowed(secret):
            self._send(403, b"Open the whole address that harnessgrid view printed.", "text/plain")
        elif not slash:
            self._send(302, b"", "text/plain", Location=f"/{self.server.secret}/")
        elif not name:
            self._send(200, document().encode(), "text/html")
        else:
            status, answer = self._answer(name, parse_qs(query, keep_blank_values=True).get("with", []))
            self._send(status, orjson.dumps(answer), "application/json")

    def _is_allowed(self, secret: str) -> bool:
        # Against DNS rebinding: a site that resolves its own name to this machine still sends that name as
        # the Host.
        host = self.headers.get("Host", "")
        return (
            _LOCAL_HOST.fullmatch(host) is not None
            and self.headers.get("Origin") in (None, f"http://{host}")
            and secrets.compare_digest(secret.encode(), self.server.secret.encode())
        )

    def _answer(self, name: str, arguments: Sequence[str]) -> tuple[int, Any]:
        try:
            return 200, self.server.answer(name, arguments)
        except BadInput as error:
            return 400, str(error)
        except (KeyError, TypeError):
            return 404, "The store has nothing of that name."

    def _send(self, status: int, body: bytes, kind: str, **more: str) -> None:
        self.send_response(status)
        about_body = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | about_body | more).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A log of requests would hold the secret."""
