"""The same tools for every harness that works in a sandbox."""

from functools import partial
from typing import Any

from harness_core.episode import Episode
from harness_core.tools import Arguments, Tool
from harness_core.tools.computer import computer_tool
from harness_core.tools.shell import Shell, shell


class Ask(Arguments):
    """Ask the user for something that the task needs and that you cannot find yourself."""

    question: str


async def ask(episode: Episode, arguments: Ask) -> str:
    async def perform() -> tuple[str, dict[str, Any]]:
        assert episode.ask_user is not None
        return await episode.ask_user(arguments.question), {}

    return (await episode.effect("ask", arguments.model_dump(), perform))[0]


def desktop_tools(episode: Episode) -> list[Tool[Any]]:
    """The screen and the simulated user, where the task has them."""
    tools = [computer_tool(episode)] if episode.sandbox and episode.sandbox.desktop else []
    return [*tools, Tool("ask", Ask, partial(ask, episode))] if episode.ask_user else tools


def sandbox_tools(episode: Episode) -> list[Tool[Any]]:
    """The tools for a task in a sandbox, for `run_tool_loop`.

    Every such task has `shell`. One with a screen also has `computer`, and one with a simulated user has
    `ask`.
    """
    return [Tool("shell", Shell, partial(shell, episode)), *desktop_tools(episode)]
