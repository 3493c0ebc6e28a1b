"""The connections of one event loop, with the proxies and certificates that the environment names."""

import asyncio
import os
import socket
import ssl
import urllib.request
from collections.abc import AsyncGenerator, Hashable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from harness_core.backbones.failures import ProviderError

# vLLM and llama.cpp close a connection after five idle seconds. A request sent at that moment would be lost.
_IDLE_SECONDS = 4
_CONNECT_SECONDS = 60
_CONNECTIONS_TO_TRY = 4
# Routers forget a connection that stays silent for a few minutes. These probes keep it known, and they reveal
# a server that has gone away. macOS calls the first option TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 5}


class ConnectionPool:
    def __init__(self) -> None:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, socket_factory=_socket)
        self._session = aiohttp.ClientSession(
            connector=connector,
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),  # `ModelClient` times the call.
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_stay_on_the_server,),
        )
        # What each server accepts, as `direct.py` has learned it. It is kept here so that it lasts as long as
        # the pool.
        self.habits: dict[Hashable, Any] = {}
        # llama.cpp offers to keep a connection open, and then closes it after each stream.
        self._closing_servers: set[str] = set()
        self._routes: dict[str, dict[str, Any]] = {}

    async def post(
        self, address: str, headers: Mapping[str, str], body: bytes, may_use_proxy: bool
    ) -> aiohttp.ClientResponse:
        route = self._route(address) if may_use_proxy else {"url": address}
        if address in self._closing_servers:
            headers = {**headers, "Connection": "close"}
        for tries_left in reversed(range(_CONNECTIONS_TO_TRY)):
            try:
                response = await self._session.post(data=body, headers=headers, **route)
                break
            except aiohttp.ClientConnectionError as error:
                if not (tries_left and _was_never_sent(error)):
                    raise
        if response.headers.get("Server") == "llama.cpp":
            self._closing_servers.add(address)
            if response.connection and response.connection.protocol:
                response.connection.protocol.force_close()  # This only keeps it from being used again.
        return response

    async def close(self) -> None:
        await self._session.close()

    def _route(self, address: str) -> dict[str, Any]:
        """The arguments of a request that say how to reach this address."""
        if address not in self._routes:
            url = URL(address, encoded=address.isascii())
            route: dict[str, Any] = {"url": url, "proxy": _proxy(url)}
            if url.scheme == "https":
                route["ssl"] = _tls(*map(os.environ.get, ("SSL_VERIFY", "SSL_CERT_FILE", "SSL_CERTIFICATE")))
            self._routes[address] = route
        return self._routes[address]


_pools: dict[asyncio.AbstractEventLoop, tuple[ConnectionPool, AsyncGenerator[ConnectionPool, None]]] = {}


async def connection_pool() -> ConnectionPool:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        lifetime = _lifetime(loop)
        _pools[loop] = await anext(lifetime), lifetime
    return _pools[loop][0]


async def _lifetime(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[ConnectionPool, None]:
    """`asyncio.run` closes unfinished generators before it closes its loop, and so closes the pool."""
    pool = ConnectionPool()
    try:
        yield pool
    finally:
        del _pools[loop]
        await pool.close()


async def _stay_on_the_server(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Refuses a redirect to another server, to which aiohttp would send the prompt and the key."""
    response = await send(request)
    if 300 <= response.status < 400:
        place = request.url.join(URL(response.headers.get("Location") or response.headers.get("URI", "")))
        if (place.scheme, place.host, place.port) != (request.url.scheme, request.url.host, request.url.port):
            response.close()
            reason = f"the server redirects to {place.with_query(None)}. If you trust it, put it in base_url."
            raise ProviderError(reason, response.status)
    return response


def _was_never_sent(error: aiohttp.ClientConnectionError) -> bool:
    """The server had closed the connection before the request was written, so sending it again is free."""
    return isinstance(error, aiohttp.ClientConnectionResetError) or "Can not write request" in str(error)


def _socket(address: aiohttp.AddrInfoType) -> socket.socket:
    opened = socket.socket(*address[:3])
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return opened


def _proxy(url: URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _tls(verify: str | None, authorities: str | None, client_certificate: str | None) -> ssl.SSLContext:
    """The arguments are SSL_VERIFY, SSL_CERT_FILE and SSL_CERTIFICATE, with LiteLLM's meanings."""
    import certifi

    files = [name for name in (verify, authorities) if name and Path(name).is_file()]
    context = ssl.create_default_context(cafile=files[0] if files else certifi.where())
    if (verify or "").strip().lower() == "false":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if client_certificate:
        context.load_cert_chain(client_certificate)
    return context
