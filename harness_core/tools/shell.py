"""The `shell` tool."""

from typing import Any

from pydantic import Field

from harness_core.episode import Episode
from harness_core.sandboxes.output import shortened
from harness_core.tools import Arguments

_SHOWN_BYTES = 16_000


class Shell(Arguments):
    """Run a command in a new bash shell, with no input or terminal. Files and background processes stay for
    later commands; the directory and variables do not. The middle of long output is left out."""

    command: str
    seconds: float = Field(180, gt=0, le=86_400, description="The command is stopped after this long")


async def shell(episode: Episode, arguments: Shell) -> str:
    sandbox = episode.sandbox
    assert sandbox is not None

    async def perform() -> tuple[str, dict[str, Any]]:
        done = await sandbox.run(arguments.command, seconds=arguments.seconds)
        ending = f"[exit code {done.exit_code}]"
        if done.exit_code is None:
            ending = (
                f"[stopped after {arguments.seconds:g} s: give more seconds, or run it in the background]"
            )
        output = shortened(done.output, _SHOWN_BYTES).removesuffix("\n")
        return f"{output}\n{ending}" if output else ending, {"exit_code": done.exit_code}

    text, _ = await episode.effect("shell", arguments.model_dump(exclude_defaults=True), perform)
    return text
