"""Serves the page live, on loopback. It only reads the store.

Any user of the machine, and any page in the browser, can connect to loopback. So the address holds a secret,
without which nothing is served. It is in the path because a cookie would also go to other ports' servers.
"""

import asyncio
import secrets
import sys
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any

import orjson
from aiohttp import web

from evaluators.reports.page.content import Content
from evaluators.reports.page.document import document
from evaluators.reports.running import journal_states, store_version
from evaluators.store import Store
from harness_core.errors import BadInput

_HOSTS = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Viewer:
    def __init__(self, stores: Sequence[Store], read: Callable[[], Content]) -> None:
        self._stores = stores
        self._read = read
        self._secret = secrets.token_urlsafe(24)
        self._reading = threading.Lock()
        # Read now, so that a bad argument is refused before an address is printed.
        self._version = store_version(self._stores)
        self._content = read()

    async def serve(self, port: int) -> None:
        async with self.serving(port) as address:
            print(address, flush=True)
            print("Open this address in a browser. Keep it to yourself. Ctrl-C stops.", file=sys.stderr)
            await asyncio.Future()

    @asynccontextmanager
    async def serving(self, port: int = 0) -> AsyncIterator[str]:
        app = web.Application()
        app.router.add_get("/{path:.*}", self._respond)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, _HOSTS[0], port).start()
            except OSError as error:
                raise BadInput(
                    f"Port {port} cannot be used ({error.strerror}). Choose another --port."
                ) from None
            yield f"http://{_HOSTS[0]}:{runner.addresses[0][1]}/{self._secret}/"
        finally:
            await runner.cleanup()

    async def _respond(self, request: web.Request) -> web.Response:
        secret, slash, name = request.match_info["path"].partition("/")
        # A site that points its own name at this machine still has that name in the Host header.
        is_local = request.url.host in _HOSTS
        is_own = request.headers.get("Origin", str(request.url.origin())) == str(request.url.origin())
        if not (
            is_local
            and is_own
            and secrets.compare_digest(secret.encode(errors="replace"), self._secret.encode())
        ):
            return web.Response(status=403, text="Open the whole address that harnessgrid view printed.")
        if not slash:
            raise web.HTTPFound(f"/{self._secret}/", headers=_HEADERS)
        if not name:
            return web.Response(text=document(), content_type="text/html", headers=_HEADERS)
        try:
            status, body = 200, await _in_background(self._answer, name, request.query.getall("with", []))
        except BadInput as error:
            status, body = 400, orjson.dumps(str(error))
        except (KeyError, TypeError):
            status, body = 404, orjson.dumps("The store has nothing of that name.")
        return web.Response(status=status, body=body, content_type="application/json", headers=_HEADERS)

    def _answer(self, name: str, arguments: Sequence[str]) -> bytes:
        if name == "pulse":
            journals = {id: state for store in self._stores for id, state in journal_states(store).items()}
            return orjson.dumps({"version": store_version(self._stores), "journals": journals})
        with self._reading:
            if (version := store_version(self._stores)) != self._version:
                self._content, self._version = self._read(), version
            content = self._content
        return orjson.dumps(content.answer(name, *arguments))


def _in_background(work: Callable[..., bytes], *arguments: Any) -> asyncio.Future[bytes]:
    """Unlike `asyncio.to_thread`, it does not make Ctrl-C wait for a long piece of work to end."""
    result: Future[bytes] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work(*arguments))
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(result)
