"""The HTTP API of the control server in OSWorld's and WeaveBench's virtual machines."""

import asyncio
import io
from collections.abc import Callable
from typing import Any, Self

import aiohttp
import orjson

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import MOST_BYTES, TooLarge

# The server gives up on a command after 120 seconds, and cannot be told otherwise.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=150)
# A loaded guest drops connections and answers 500 now and then.
RETRY_PAUSES = (0.5, 2.0, 5.0, 15.0, 30.0)


class VmClient:
    """Every request may be sent again, so each must be harmless when repeated."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._session = aiohttp.ClientSession(timeout=_TIMEOUT)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def is_ready(self) -> bool:
        try:
            async with asyncio.timeout(15):
                return (await self._send("GET", "/screenshot", {}))[0] == 200
        except (aiohttp.ClientError, TimeoutError):
            return False

    async def execute(self, script: str) -> tuple[int, str]:
        """The exit code and output of a short bash script. The server fails on output that is not UTF-8."""
        body = {"command": ["bash", "-c", script], "shell": False}
        reply = await self._json("/execute", lambda: {"json": body}, "returncode", "output", "error")
        return reply[0], reply[1] + (reply[2] if reply[0] else "")

    async def upload(self, path: str, content: bytes) -> None:
        """The server expands `$` and `~` in paths, here and in `download`, so give it only plain ones."""

        def form() -> dict[str, Any]:
            data = aiohttp.FormData({"file_path": path})
            data.add_field("file_data", io.BytesIO(content), filename="upload")
            return {"data": data}

        await self._request("POST", "/setup/upload", form)

    async def download(self, path: str) -> bytes:
        return await self._request("POST", "/file", lambda: {"data": {"file_path": path}})

    async def screenshot(self) -> bytes:
        return await self._request("GET", "/screenshot", dict)

    async def screen_size(self) -> tuple[int, int]:
        width, height = await self._json("/screen_size", dict, "width", "height")
        return width, height

    async def _json(self, path: str, options: Callable[[], dict[str, Any]], *fields: str) -> list[Any]:
        content = await self._request("POST", path, options)
        try:
            reply = orjson.loads(content)
            return [reply[field] for field in fields]
        except (ValueError, LookupError, TypeError):
            raise Ended(Outcome.SANDBOX_ERROR, f"the VM answered {path} with {content[:200]!r}") from None

    async def _request(self, method: str, path: str, options: Callable[[], dict[str, Any]]) -> bytes:
        for pause in (0, *RETRY_PAUSES):
            await asyncio.sleep(pause)
            try:
                status, content = await self._send(method, path, options())
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = str(error) or type(error).__name__
                continue
            if status == 200:
                return content
            problem = f"status {status}, {content[:300].decode(errors='replace').strip()}"
            if status < 500:
                break
        raise Ended(Outcome.SANDBOX_ERROR, f"the VM failed on {path}: {problem}")

    async def _send(self, method: str, path: str, options: dict[str, Any]) -> tuple[int, bytes]:
        # The model controls the guest, and so its server, which must not send the host anywhere else.
        async with self._session.request(
            method, self.url + path, allow_redirects=False, **options
        ) as response:
            content = bytearray()
            async for chunk in response.content.iter_any():
                content += chunk
                if len(content) > MOST_BYTES:
                    raise TooLarge(f"the VM sent more than {MOST_BYTES // 2**20} MB")
            return response.status, bytes(content)
