"""Runs an outside agent inside a sandbox: its home, its input and its output."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import Sandbox

# Paths inside the sandbox. The home is not under /tmp, where Codex refuses to create its helper commands.
MOUNTED = "/opt/harnessgrid"
HOME = "/var/tmp/harnessgrid-cli"

_SET_UP_SECONDS = 120
_LONGEST_REASON = 1000
_OUTPUT_BYTES = 2**20
_COLOURS = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# Kills the agent and its descendants. A process that it has detached, such as a server that the task asks
# for, lives on.
_END_AGENT = f"""
end() {{
    kill -STOP $1 || return
    for child in $(grep -lsx "PPid:.$1" /proc/[0-9]*/status); do end ${{child//[^0-9]/}}; done
    kill -KILL $1
}}
read -r pid <{HOME}/pid && end $pid
"""


@dataclass(frozen=True)
class Launch:
    """How to start an agent CLI."""

    # The program's command-line arguments.
    arguments: Sequence[str]
    # Its environment variables.
    variables: Mapping[str, str] = field(default_factory=dict)
    # The content of config files to write, by their names in the agent's home folder.
    files: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Exit:
    status: int
    # The end of its standard output.
    output: str
    errors: str


@asynccontextmanager
async def fresh_home(sandbox: Sandbox) -> AsyncIterator[None]:
    made = await sandbox.run(f"rm -rf {HOME} && mkdir -p {HOME}", seconds=_SET_UP_SECONDS)
    if made.exit_code != 0:
        raise Ended(Outcome.SANDBOX_ERROR, f"the agent's home cannot be made: {brief(made.output)}")
    try:
        yield
    finally:
        # The home folder holds the agent's transcript, which no later role may see.
        with suppress(Ended):
            await sandbox.run(f"rm -rf {HOME}", seconds=_SET_UP_SECONDS)


async def has_network(sandbox: Sandbox) -> bool:
    routes = await sandbox.run("cat /proc/net/route", seconds=_SET_UP_SECONDS)
    return len(routes.output.splitlines()) > 1


async def run_agent(
    sandbox: Sandbox, line: str, variables: Mapping[str, str], files: Mapping[str, str]
) -> Exit:
    """Runs a shell line, with the file `prompt` of `files` as its input."""
    for name, text in files.items():
        await sandbox.write(f"{HOME}/{name}", text.encode())
    done = await sandbox.run(
        # A task may set a proxy, which cannot reach the relay.
        "export NO_PROXY=127.0.0.1,$NO_PROXY no_proxy=127.0.0.1,$no_proxy\n"
        f"(echo $BASHPID >{HOME}/pid; {line}\n) <{HOME}/prompt >{HOME}/output; status=$?\n"
        f"rm -f {HOME}/pid; tail -c {_OUTPUT_BYTES} {HOME}/output >{HOME}/end-of-output; exit $status",
        variables=variables,
    )
    if done.exit_code != 0:  # The agent survives if only its shell was killed.
        await end_agent(sandbox)
    output = await sandbox.read(f"{HOME}/end-of-output") or b""
    return Exit(done.exit_code or 0, output.decode(errors="replace"), done.output)


async def end_agent(sandbox: Sandbox) -> None:
    await sandbox.run(_END_AGENT, seconds=_SET_UP_SECONDS, cwd="/")


async def home_is_whole(sandbox: Sandbox) -> bool:
    """Whether the agent's home folder still exists and its disk has room."""
    check = f"[ -f {HOME}/prompt ] && printf %65536s >{HOME}/room"
    return (await sandbox.run(check, seconds=_SET_UP_SECONDS)).exit_code == 0


def plain(output: str) -> str:
    """The output without terminal colour codes."""
    return _COLOURS.sub("", output).strip()


def brief(output: str) -> str:
    return " ".join(plain(output).split())[-_LONGEST_REASON:]
