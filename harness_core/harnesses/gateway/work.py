"""What a program's requests may do: the episode's model within its budgets, and the tools that we serve."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from harness_core.backbones.wire import Json
from harness_core.conversation import add_notice, drop_old_images
from harness_core.episode import Episode
from harness_core.harnesses.gateway.conversation import ProgramHistory, ToolNames
from harness_core.harnesses.gateway.demands import Demands
from harness_core.harnesses.loop import LAST_TURN, carry_out
from harness_core.messages import Message, Reply, ToolCall
from harness_core.outcomes import Ended, Outcome
from harness_core.tools import Finish, Shown, Tool

_LAST_TURN_WITHOUT_A_TOOL = "This is your last turn. Give your answer now, with the best that you have."


@dataclass(frozen=True)
class Turn:
    reply: Reply
    # The reply as the program gets it, with only the calls that the budget allows.
    shown: Reply
    # What was wrong with the model's tool call. If the program stops because of it, the model is to blame.
    mistake: str | None


class MeteredWork:
    def __init__(
        self,
        episode: Episode,
        tools: Sequence[Tool[Any]],
        *,
        finish: str | None = None,
        own_tools: bool = True,
        most_calls: int | None = None,
    ) -> None:
        self.episode = episode
        self.schemas = [tool.schema for tool in tools]
        self._by_name = {tool.name: tool for tool in tools}
        self._finish = finish
        self._own_tools = own_tools
        self._most_calls = self._calls_left = most_calls
        self._replies = ProgramHistory(episode.backbone.sees_images is not False)
        # Our notices, by the position and id of the message that each was added to. The program does not know
        # of them, so we add them again to every later request.
        self._notices: dict[tuple[int, str], list[str]] = {}
        # Tool calls run one at a time, so that two cannot spend the same budget.
        self._calling = asyncio.Lock()

    def read(self, chat: Sequence[Json], tools: Sequence[Json]) -> tuple[list[Message], ToolNames]:
        """Converts a request to our messages and tools. A malformed one may raise any exception."""
        history = self._replies.history(chat)
        if not history:
            raise ValueError("it has no messages")
        return history, ToolNames(tools, self._by_name, self._own_tools)

    async def ask(self, history: list[Message], names: ToolNames, demands: Demands) -> Turn:
        episode, demands = self.episode, demands.among(names)
        if fields := demands.fields():  # The copy shares the episode's counts.
            episode = replace(episode, backbone=episode.backbone.demanding(fields))
        reply = await episode.ask_model(self._request(history, names, demands), names.schemas)
        calls = reply.message.tool_calls
        allowed = [replace(call, name=names.shown(call.name)) for call in calls if self._spend(call)]
        if calls and not allowed:
            raise Ended(Outcome.BUDGET_EXHAUSTED, f"all {self._most_calls} tool calls were used")
        shown = self._replies.show(history, demands.applied(reply.message), allowed)
        return Turn(reply, replace(reply, message=shown), _mistake_in(reply, names))

    async def carry_out(self, call: ToolCall) -> Shown | Finish[Any]:
        async with self._calling:
            return await carry_out(call, self._by_name)

    def _request(self, history: list[Message], names: ToolNames, demands: Demands) -> list[Message]:
        episode = self.episode
        notices = demands.notices()
        if episode.budget.announce_last_turn and (episode.turns_left == 1 or self._calls_left == 0):
            can_finish = names.offers(self._finish)
            notices.append(LAST_TURN.format(finish=self._finish) if can_finish else _LAST_TURN_WITHOUT_A_TOOL)
        self._notices[len(history) - 1, history[-1].id] = notices

        request: list[Message] = []
        has_images = any(message.images for message in history)
        for place, message in enumerate(history):
            # A program sends every picture again. Dropping them turn by turn gives the same prefix as before.
            if has_images and message.speaker == "assistant":
                drop_old_images(request, episode.backbone.most_images)
            request.append(message)
            for notice in self._notices.get((place, message.id), ()):
                add_notice(request, notice)
        drop_old_images(request, episode.backbone.most_images)
        return request

    def _spend(self, call: ToolCall) -> bool:
        """Whether the budget allows this call. Finishing is free."""
        if self._calls_left is None or call.name == self._finish:
            return True
        if self._calls_left == 0:
            return False
        self._calls_left -= 1
        return True


def _mistake_in(reply: Reply, names: ToolNames) -> str | None:
    for call in () if reply.cut_off else reply.message.tool_calls:
        if not names.offers(call.name):
            return f"the model called {call.name}, which is no tool"
        if call.parsed_arguments is None:
            return f"the model called {call.name} with arguments that are not JSON"
    return None
