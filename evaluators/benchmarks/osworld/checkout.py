"""A user's checkout of OSWorld 2.0, driven in its own Python through `bridge.py`."""

import asyncio
import itertools
import json
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from typing import IO, Any

from dotenv import dotenv_values

from evaluators.benchmarks.osworld.release import ASSETS_URL, ASSETS_VARIABLE
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.shell import deadline
from harness_core.secrets import keep_secret

_BRIDGE = Path(__file__).with_name("bridge.py")
# Setting up a task can involve large downloads and installs.
_STEP_SECONDS = 3600
_LONGEST_REPLY = 2**26


class Bridge:
    # Answers the checkout's model calls, once a task has started.
    ask_model: Callable[[list[dict[str, Any]]], Awaitable[str | None]]

    def __init__(self, process: asyncio.subprocess.Process, log: IO[bytes]) -> None:
        self._process = process
        self._log = log
        self._numbers = itertools.count()

    async def call(self, method: str, **arguments: Any) -> Any:
        """Raises `Ended(SANDBOX_ERROR)` with whatever the checkout raised."""
        assert self._process.stdout
        number = next(self._numbers)
        self._send(number, method, arguments)
        async with deadline(f"OSWorld's step '{method}'", _STEP_SECONDS):
            # Replies to earlier calls that were cancelled at a time limit may still arrive, and are skipped.
            while line := await self._process.stdout.readline():
                answered, result, problem = json.loads(line, parse_constant=str)
                if answered is None:
                    await self._answer(result)
                if answered == number and problem:
                    raise Ended(Outcome.SANDBOX_ERROR, f"OSWorld's step '{method}' failed: {problem[-1000:]}")
                if answered == number:
                    return result
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 1000, 0))
        said = self._log.read().decode(errors="replace").strip()
        raise Ended(Outcome.SANDBOX_ERROR, f"OSWorld's Python has stopped: {said}")

    async def _answer(self, chat: list[dict[str, Any]]) -> None:
        reply = None
        try:
            reply = await self.ask_model(chat)
        finally:  # The checkout blocks until it gets a reply, so one is sent even after an error.
            self._send(None, reply)

    def _send(self, *fields: Any) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(fields).encode() + b"\n")


@dataclass(frozen=True)
class Checkout:
    folder: Path
    python: Path

    @property
    def variables(self) -> dict[str, str]:
        """This process's environment on top of the checkout's `.env`, as its scripts would see it."""
        own = {
            name: value for name, value in dotenv_values(self.folder / ".env").items() if value is not None
        }
        for name, value in own.items():
            if name.endswith(("KEY", "TOKEN", "PASSWORD")):
                keep_secret(value)
        variables = own | {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        # Without this variable, the checkout would fetch the tasks' assets from `main`, not the release.
        return variables | {ASSETS_VARIABLE: variables.get(ASSETS_VARIABLE) or ASSETS_URL}

    @asynccontextmanager
    async def bridge(self) -> AsyncIterator[Bridge]:
        with tempfile.TemporaryFile() as log:
            process = await asyncio.create_subprocess_exec(
                # -P keeps the modules beside bridge.py from shadowing the checkout's.
                *(self.python, "-P", _BRIDGE),
                stdin=PIPE,
                stdout=PIPE,
                stderr=log,
                cwd=self.folder,
                env=self.variables,
                limit=_LONGEST_REPLY,
                start_new_session=True,
            )
            try:
                yield Bridge(process, log)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
