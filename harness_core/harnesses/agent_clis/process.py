"""Runs a CLI inside a sandbox: its home and its events."""

import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import orjson

from harness_core.harnesses.gateway.bridges import Json
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import Sandbox

# Paths inside the sandbox. Codex makes no helper commands in a home under /tmp.
MOUNTED = "/opt/harnessgrid"
HOME = "/var/tmp/harnessgrid-cli"

_SET_UP_SECONDS = 120
_LONGEST_REASON = 600


@dataclass(frozen=True)
class Launch:
    arguments: Sequence[str]
    variables: Mapping[str, str]
    # By their names in `HOME`.
    files: Mapping[str, str]


@dataclass(frozen=True)
class Exit:
    # The last JSON event that it printed, or {}.
    event: Json
    status: int | None
    errors: str


@asynccontextmanager
async def fresh_home(sandbox: Sandbox) -> AsyncIterator[None]:
    made = await sandbox.run(f"rm -rf {HOME} && mkdir -p {HOME}", seconds=_SET_UP_SECONDS)
    if made.exit_code != 0:
        raise Ended(Outcome.SANDBOX_ERROR, f"the CLI's home cannot be made: {brief(made.output)}")
    try:
        yield
    finally:
        # It holds the trajectory, which no later role may see.
        with suppress(Ended):
            await sandbox.run(f"rm -rf {HOME}", seconds=_SET_UP_SECONDS)


async def has_network(sandbox: Sandbox) -> bool:
    routes = await sandbox.run("cat /proc/net/route", seconds=_SET_UP_SECONDS)
    return len(routes.output.splitlines()) > 1


async def run_cli(sandbox: Sandbox, executable: str, launch: Launch, prompt: str) -> Exit:
    # A prompt that starts with a slash would be read as one of the CLI's own commands.
    for name, text in {**launch.files, "prompt": f"\n{prompt}"}.items():
        await sandbox.write(f"{HOME}/{name}", text.encode())
    done = await sandbox.run(
        # A task may set a proxy, which cannot reach the relay.
        "export NO_PROXY=127.0.0.1,$NO_PROXY no_proxy=127.0.0.1,$no_proxy\n"
        f"(echo $BASHPID >{HOME}/pid; exec {shlex.join([executable, *launch.arguments])}) "
        f"<{HOME}/prompt >{HOME}/events; status=$?\n"
        f"rm -f {HOME}/pid; tail -n 1 {HOME}/events >{HOME}/last-event; exit $status",
        variables=launch.variables,
    )
    if done.exit_code != 0:  # It lives on if its shell alone was killed.
        await _holds(sandbox, f"read -r pid <{HOME}/pid && kill -KILL $pid")
    try:
        event = orjson.loads(await sandbox.read(f"{HOME}/last-event") or b"")
    except orjson.JSONDecodeError:
        event = {}
    return Exit(event if isinstance(event, dict) else {}, done.exit_code, done.output)


async def home_is_whole(sandbox: Sandbox) -> bool:
    """It is still there, and its disk has room."""
    return await _holds(sandbox, f"[ -f {HOME}/prompt ] && printf %65536s >{HOME}/room")


async def _holds(sandbox: Sandbox, condition: str) -> bool:
    return (await sandbox.run(condition, seconds=_SET_UP_SECONDS)).exit_code == 0


def brief(output: str) -> str:
    return " ".join(output.split())[-_LONGEST_REASON:]
