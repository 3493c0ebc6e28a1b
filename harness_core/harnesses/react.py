"""The plain baseline: one agent with tools, and no state beyond its history."""

from collections.abc import Sequence
from typing import Any, NoReturn

from harness_core.episode import Episode
from harness_core.harnesses.corpus_tools import about_corpus, corpus_tools
from harness_core.harnesses.harness import Agent, Uses
from harness_core.harnesses.loop import run_tool_loop
from harness_core.harnesses.mcp_harness import McpHarness
from harness_core.harnesses.sandbox_tools import sandbox_tools
from harness_core.messages import Message
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt
from harness_core.task import Answer, World
from harness_core.tools import Tool
from harness_core.tools.submit import Submit, submit

_SYSTEM = Prompt(__file__, "react.md")


def question_message(episode: Episode) -> Message:
    """A user message with the question, the benchmark's note on its documents, and the answer's format."""
    parts = episode.task.question, about_corpus(episode), episode.task.answer_format
    return Message("user", "\n\n".join(filter(None, parts)).strip())


class React(McpHarness, Agent):
    """One agent that calls the tools of the corpus or sandbox, with no state beyond its history."""

    worlds = frozenset({"closed_book", "corpus", "shell", "desktop"})

    def uses(self, world: World) -> Uses:
        return super().uses(world) - {"context_window"}

    async def run(self, episode: Episode) -> Answer:
        system = _SYSTEM.render(
            budget=episode.budget,
            hints=episode.backbone.hints,
            sandbox=None if episode.corpus else episode.sandbox,
            has_corpus=episode.corpus is not None,
        )
        history = [Message("system", system), question_message(episode)]
        own_tools = [*world_tools_of(episode), Tool("submit", Submit, submit)]
        async with self.with_mcp_tools(episode, own_tools) as tools:
            return await run_tool_loop(episode, history, tools, Answer)

    async def work(
        self,
        episode: Episode,
        instructions: str,
        tools: Sequence[Tool[Any]],
        finish: str,
        *,
        world_tools: bool,
    ) -> Any:
        def unfinished(_: str) -> NoReturn:
            raise Ended(Outcome.NO_ANSWER, f"{finish} was not called")

        history = [Message("system", instructions), question_message(episode)]
        if not world_tools:
            return await run_tool_loop(episode, history, tools, unfinished, finish=finish)
        async with self.with_mcp_tools(episode, [*world_tools_of(episode), *tools]) as all_tools:
            return await run_tool_loop(episode, history, all_tools, unfinished, finish=finish)


def world_tools_of(episode: Episode) -> list[Tool[Any]]:
    """The tools for the episode's corpus, or else for its sandbox."""
    # On a corpus, a sandbox is there only for an agent CLI in another role.
    return sandbox_tools(episode) if episode.sandbox and not episode.corpus else corpus_tools(episode)
