"""A sandbox and its desktop, on top of a virtual machine's HTTP API."""

import asyncio
import base64
import copy
import json
import posixpath
import time
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import astuple
from pathlib import Path
from shlex import join, quote

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.desktop_vm.client import VmClient
from harness_core.sandboxes.output import Ends
from harness_core.sandboxes.sandbox import (
    MOST_BYTES,
    OUTPUT_BYTES,
    STEP_SECONDS,
    Completed,
    Environment,
    Inspection,
    Sandbox,
    TooLarge,
)
from harness_core.sandboxes.screen.desktop import Desktop, Input, view_of

_JOB, _END_TREE, _INPUT = (
    (Path(__file__).parent / name).read_text(encoding="utf-8")
    for name in ("guest_job.sh", "../end_tree.sh", "guest_input.py")
)
_HOME = "/home/user"
JOBS = "/tmp/.harnessgrid"
# How long one request waits for a command to end. It is well within the server's own limit on a request.
WAIT_SECONDS = 30.0
# The server runs out of memory on much larger uploads.
PIECE_BYTES = 128 * 2**20


class VmSandbox(Sandbox):
    """Commands run as the desktop's user, detached from the request that starts them."""

    def __init__(
        self, client: VmClient, environment: Environment, password: str, ports: Mapping[str, int]
    ) -> None:
        self.client = client
        # The host's ports for the guest's "chromium", "vnc" and "vlc", which OSWorld's tasks use.
        self.ports = ports
        self.workdir = environment.workdir or _HOME
        self._variables = {"DISPLAY": ":0", **environment.variables}
        self.password = password
        # Files in the guest that are no longer needed. The next command's request removes them.
        self._spent: list[str] = []

    async def run(
        self,
        command: str,
        *,
        seconds: float | None = None,
        cwd: str | None = None,
        variables: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> Completed:
        job = f"{JOBS}/{uuid.uuid4().hex}"
        exported = {**self._variables, **(variables or {}), "HARNESSGRID_COMMAND": posixpath.basename(job)}
        # The command may be too long for an argument, so it is appended to the script and read from there.
        tail = command.encode(errors="replace")
        script = f"""cd; {self._preamble(cwd, exported)}
            exec bash -c 'eval "$(command -p tail -c {len(tail)} {job}/script)"' </dev/null\n"""
        await self.client.upload(f"{job}/script", script.encode() + tail)
        start = self._as(user, "bash script")
        deadline = time.monotonic() + (seconds if seconds is not None else float("inf"))
        try:
            while True:
                done = await self._wait(job, start, min(max(deadline - time.monotonic(), 0), WAIT_SECONDS))
                if done.exit_code is not None:
                    return done
                if time.monotonic() >= deadline:
                    await self._stop(job)
                    return done
        except asyncio.CancelledError:
            with suppress(Ended):
                await self._stop(job)
            raise
        finally:
            self._spent.append(job)

    async def write(self, path: str, content: bytes) -> None:
        staged, path = f"{JOBS}/{uuid.uuid4().hex}", self._absolute(path)
        for number, start in enumerate(range(0, len(content) or 1, PIECE_BYTES)):
            await self.client.upload(f"{staged}/{number:06}", content[start : start + PIECE_BYTES])
        await self.housekeep(f"mkdir -p {quote(posixpath.dirname(path))} && cat {staged}/* >{quote(path)}")
        self._spent.append(staged)

    async def read(self, path: str) -> bytes | None:
        staged, file = f"{JOBS}/{uuid.uuid4().hex}", quote(self._absolute(path))
        copy = f"head -c {MOST_BYTES + 1} {file} >{staged} && chmod 644 {staged} && stat -c %s {staged}"
        size = await self.housekeep(f"mkdir -p {JOBS}; [ ! -f {file} ] || {{ {copy}; }}")
        try:
            if size and int(size) > MOST_BYTES:
                raise TooLarge(f"{path} is larger than {MOST_BYTES // 2**20} MB")
            return await self.client.download(staged) if size else None
        finally:
            self._spent.append(staged)

    @asynccontextmanager
    async def inspection(self) -> AsyncIterator[Inspection]:
        # The desktop's own programs write to hidden folders of the home all the time.
        folders = [f"{_HOME}/{name}" for name in ("Desktop", "Documents", "Downloads", "Pictures", "Videos")]
        hands_off = copy.copy(self)
        hands_off.desktop = view_of(self.desktop)
        yield Inspection(hands_off, "watched", tuple(folders) if self.workdir == _HOME else (self.workdir,))

    async def make_folder(self, path: str) -> None:
        """Creates a folder that the desktop's user owns, even where only root may write."""
        await self.housekeep(f'[ -d {quote(path)} ] || install -d -o "${{SUDO_UID:-$UID}}" {quote(path)}')

    async def housekeep(self, script: str) -> str:
        """The output of a short script of ours, which runs as root if it must, and has to succeed."""
        plain = join(["bash", "-c", script])
        status, output = await self.client.execute(f"{plain} 2>/dev/null || {self._as('root', plain)}")
        if status != 0:
            raise Ended(Outcome.SANDBOX_ERROR, f"a step in the VM failed: {output[-500:].strip()}")
        return output.strip()

    async def _wait(self, job: str, start: str, seconds: float) -> Completed:
        spent, self._spent[:] = list(self._spent), []  # An auditor's view shares this list.
        settings = f"job={job} start={quote(start)} wait={seconds:.3f} half={OUTPUT_BYTES // 2}"
        code, reply = await self.client.execute(f"rm -rf {join(spent)}\n{settings}\n{_JOB}")
        status, _, encoded = reply.partition("\n")
        if not 0 <= code <= 128:  # The command itself ended the waiting shell, as `pkill bash` does.
            return Completed(None, "")
        if code != 0:
            raise Ended(Outcome.SANDBOX_ERROR, f"the VM could not run a command: {reply[-500:].strip()}")
        output = Ends(OUTPUT_BYTES)
        output.add(base64.b64decode(encoded))
        return Completed(None if status == "running" else int(status or 137), output.text)

    async def _stop(self, job: str) -> None:
        script = f"leader=$(cat {job}/pid) mark={posixpath.basename(job)}\n{_END_TREE}"
        stop = self._as("root", join(["bash", "-c", script]))
        # Marking the job as started keeps a request that is still on its way from starting it.
        await self.client.execute(f"mkdir {job}/started; {stop}")

    def _as(self, user: str | None, command: str) -> str:
        if user is None:
            return command
        account = f"#{user}" if user.isdigit() else user
        return f"echo {quote(self.password)} | sudo -S -p '' -H -u {quote(account)} {command}"


class VmDesktop(Desktop):
    settle_seconds = 1.0

    def __init__(self, sandbox: VmSandbox, width: int, height: int) -> None:
        self._sandbox = sandbox
        self.width, self.height = width, height

    async def screenshot(self) -> bytes:
        return await self._sandbox.client.screenshot()

    async def send(self, inputs: Sequence[Input]) -> None:
        listed = json.dumps([[type(each).__name__, *astuple(each)] for each in inputs])
        # Run in / and by its full path, so that a task's files or PATH cannot replace Python or its modules.
        command = f"/usr/bin/python3 -c {quote(_INPUT)} <<<{quote(listed)}"
        done = await self._sandbox.run(command, seconds=STEP_SECONDS, cwd="/")
        if done.exit_code != 0:
            raise Ended(
                Outcome.SANDBOX_ERROR,
                f"the VM's desktop did not accept the input: {done.output[-500:].strip()}",
            )
