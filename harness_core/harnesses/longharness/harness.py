"""LongHarness as published: one agent that keeps an EvidenceBank and a Conclusion State."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from harness_core.episode import Episode
from harness_core.harnesses.harness import Uses
from harness_core.harnesses.longharness.controller import Controller
from harness_core.harnesses.longharness.features import Features
from harness_core.harnesses.loop import AskModel, run_tool_loop
from harness_core.harnesses.mcp_harness import McpHarness
from harness_core.harnesses.react import question_message
from harness_core.messages import Message, Reply, ToolSchema
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt
from harness_core.task import Answer, World
from harness_core.tools import Tool

SYSTEM = Prompt(__file__, "system.md")


class LongHarness(Features, McpHarness):
    """One agent with an EvidenceBank and a Conclusion State. Override `instructions` or `extra_tools`."""

    def uses(self, world: World) -> Uses:
        return super().uses(world) - {"context_window"}

    async def run(self, episode: Episode) -> Answer:
        controller = Controller(episode, self)
        return await self.converse(controller, partial(ask, controller))

    async def converse(self, controller: Controller, ask: AskModel) -> Answer:
        episode = controller.episode
        history = [Message("system", self.instructions(episode)), question_message(episode)]
        own_tools = [*controller.tools(), *self.extra_tools(episode)]
        async with self.with_mcp_tools(episode, own_tools) as tools:
            return await run_tool_loop(
                episode, history, tools, controller.answer_in_prose, ask=ask, state=controller.show_state
            )

    def extra_tools(self, episode: Episode) -> Sequence[Tool[Any]]:
        """Further tools for the model, beside LongHarness's own. By default there are none."""
        return []

    def instructions(self, episode: Episode) -> str:
        """The system prompt."""
        return SYSTEM.render(features=self, budget=episode.budget, hints=episode.backbone.hints)


async def ask(controller: Controller, history: list[Message], tools: Sequence[ToolSchema]) -> Reply:
    """Rule 6: the full history, which shows the current state, with one retry if that is too long."""
    try:
        return await controller.episode.ask_model(history, tools)
    except Ended as ending:
        if ending.outcome != Outcome.CONTEXT_OVERFLOW:
            raise
    return await controller.episode.ask_model(history, tools)
