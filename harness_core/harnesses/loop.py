"""The one tool-calling loop."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from harness_core.episode import Episode
from harness_core.messages import Message, Reply, ToolCall, ToolSchema
from harness_core.outcomes import Ended, Outcome
from harness_core.tools import Finish, Refused, Shown, Tool

ValueT = TypeVar("ValueT")
AskModel = Callable[[list[Message], Sequence[ToolSchema]], Awaitable[Reply]]

REMINDER = "Your reply called no tool. Call a tool to go on, or call {finish} if you are done."
LAST_TURN = "This is your last turn. Call {finish} now with the best that you have."
_IMAGE_DROPPED = "\n(Its picture is no longer shown.)"


async def run_tool_loop(
    episode: Episode,
    history: list[Message],
    tools: Sequence[Tool[Any]],
    from_prose: Callable[[str], ValueT],
    *,
    finish: str = "submit",
    ask: AskModel | None = None,
) -> ValueT:
    """Asks the model and runs its calls in order, adding both to `history`, until a tool returns `Finish`.

    A reply with no call gets one reminder; the text of the next such reply goes to `from_prose`.
    `ask` replaces `episode.ask_model`, for a harness that adds to each request or rewrites the history.
    """
    ask = ask or episode.ask_model
    by_name = {tool.name: tool for tool in tools}
    schemas = [tool.schema for tool in tools]
    reminded = False
    while True:
        if episode.turns_left == 1 and episode.budget.announce_last_turn:
            history.append(Message("user", LAST_TURN.format(finish=finish)))
        drop_old_images(history, episode.backbone.most_images)
        reply = await ask(history, schemas)
        history.append(reply.message)

        if not reply.message.tool_calls:
            if reminded or episode.turns_left == 0:
                return from_prose(prose_of(reply))
            history.append(Message("user", REMINDER.format(finish=finish)))
        reminded = not reply.message.tool_calls

        for call in reply.message.tool_calls:
            result = await carry_out(call, by_name)
            if isinstance(result, Finish):
                value: ValueT = result.value
                return value
            history.append(Message("tool", result.text, call_id=call.id, images=result.images))
            episode.record(history[-1])


def prose_of(reply: Reply) -> str:
    if reply.cut_off or not reply.message.text.strip():
        raise Ended(Outcome.NO_ANSWER, f"the reply was {'cut off' if reply.cut_off else 'empty'}")
    return reply.message.text.strip()


def drop_old_images(history: list[Message], most: int) -> None:
    """Drops many at a time, because each change to the history breaks the prefix that providers cache."""
    shown = [index for index, message in enumerate(history) if message.images and message.speaker == "tool"]
    if len(shown) > most:
        last_reply = max(index for index, message in enumerate(history) if message.speaker == "assistant")
        unseen = sum(index > last_reply for index in shown)
        for index in shown[: -min(most, max(most // 3, unseen, 1))]:
            history[index] = replace(history[index], text=history[index].text + _IMAGE_DROPPED, images=())


async def carry_out(call: ToolCall, tools: dict[str, Tool[Any]]) -> Shown | Finish[Any]:
    try:
        if call.name not in tools:
            raise Refused(f"There is no tool '{call.name}'. The tools are: {', '.join(tools)}.")
        tool = tools[call.name]
        result = await tool.run(tool.parse(call))
    except Refused as refusal:
        result = f"Refused: {refusal}"
    return Shown(result, ()) if isinstance(result, str) else result
