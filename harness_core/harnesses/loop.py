"""The tool-calling loop that all built-in harnesses share."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from harness_core.conversation import add_notice, drop_old_images
from harness_core.episode import Episode
from harness_core.messages import MALFORMED_CALL, Message, Reply, ToolCall, ToolSchema
from harness_core.outcomes import Ended, Outcome
from harness_core.tools import Finish, Refused, Shown, Tool

ValueT = TypeVar("ValueT")
AskModel = Callable[[list[Message], Sequence[ToolSchema]], Awaitable[Reply]]

REMINDER = "Your reply called no tool. Call a tool to go on, or call {finish} if you are done."
LAST_TURN = "This is your last turn. Call {finish} now with the best that you have."
_MALFORMED = "Your tool call could not be read. Make it again, in the required form and with valid JSON."
_CUT_OFF = "Refused: your reply was cut off during this call. Call {name} again, with shorter arguments."
_UNANSWERED = "(This call has no result.)"


async def run_tool_loop(
    episode: Episode,
    history: list[Message],
    tools: Sequence[Tool[Any]],
    from_prose: Callable[[str], ValueT],
    *,
    finish: str = "submit",
    ask: AskModel | None = None,
    state: Callable[[], str] | None = None,
) -> ValueT:
    """Asks the model and runs its calls in order, adding both to `history`, until a tool returns `Finish`.

    If a reply has no call, the model is reminded to call the tool that `finish` names. If the next reply has
    none either, the loop returns `from_prose(text)`.
    `state` gives a text that is added to the turn's last tool result whenever it has changed.
    `ask` replaces `episode.ask_model`, for a harness that rewrites the history and then calls `start_anew`.
    """
    ask = ask or episode.ask_model
    by_name = {tool.name: tool for tool in tools}
    schemas = [tool.schema for tool in tools]
    reminded, shown_state = False, ""
    _answer_open_calls(history)
    _announce_last_turn(episode, history, finish)
    while True:
        drop_old_images(history, episode.backbone.most_images)
        reply = await ask(history, schemas)
        history.append(reply.message)
        calls = reply.message.tool_calls

        if MALFORMED_CALL in reply.message.provider_fields:
            history.append(Message("user", _MALFORMED))
        elif not calls:
            if reminded or episode.turns_left == 0:
                return from_prose(prose_of(reply))
            history.append(Message("user", REMINDER.format(finish=finish)))
        reminded = not calls and MALFORMED_CALL not in reply.message.provider_fields

        for call in calls:
            if history[-1].speaker == "tool":
                # The turn's last result is recorded later, once its notices have been added.
                episode.record(history[-1])
            # Some servers complete the JSON of a call that was cut off, so it can look whole.
            is_cut_off = reply.cut_off and call is calls[-1]
            result = (
                Shown(_CUT_OFF.format(name=call.name), ()) if is_cut_off else await carry_out(call, by_name)
            )
            if isinstance(result, Finish):
                value: ValueT = result.value
                return value
            history.append(Message("tool", result.text, call_id=call.id, images=result.images))

        if state and (current_state := state()) not in ("", shown_state):
            add_notice(history, shown_state := current_state)
        _announce_last_turn(episode, history, finish)
        if calls:
            episode.record(history[-1])


def prose_of(reply: Reply) -> str:
    """The reply's text as an answer. Raises `Ended` if it is empty or was cut off."""
    message = reply.message
    if reply.cut_off:
        raise Ended(Outcome.NO_ANSWER, "the reply was cut off")
    if message.text.strip():
        return message.text.strip()
    if words := message.provider_fields.get(MALFORMED_CALL):
        raise Ended(Outcome.NO_ANSWER, f"the server could not read the model's call: {words}")
    if message.reasoning:
        raise Ended(Outcome.NO_ANSWER, "the reply held only reasoning; check the server's reasoning parser")
    raise Ended(Outcome.NO_ANSWER, "the reply was empty")


def _announce_last_turn(episode: Episode, history: list[Message], finish: str) -> None:
    if episode.turns_left == 1 and episode.budget.announce_last_turn:
        add_notice(history, LAST_TURN.format(finish=finish))


def _answer_open_calls(history: list[Message]) -> None:
    """Gives a result to each call that an earlier loop left unanswered, since providers require one."""
    replies = [index for index, message in enumerate(history) if message.speaker == "assistant"]
    for index in replies[-1:]:
        answered = {message.call_id for message in history[index:] if message.speaker == "tool"}
        open_calls = [call for call in history[index].tool_calls if call.id not in answered]
        place = index + 1 + len(answered)
        history[place:place] = [Message("tool", _UNANSWERED, call_id=call.id) for call in open_calls]


async def carry_out(call: ToolCall, tools: dict[str, Tool[Any]]) -> Shown | Finish[Any]:
    try:
        if call.name not in tools:
            raise Refused(f"There is no tool '{call.name}'. The tools are: {', '.join(tools)}.")
        tool = tools[call.name]
        result = await tool.run(tool.parse(call))
    except Refused as refusal:
        result = f"Refused: {refusal}"
    return Shown(result, ()) if isinstance(result, str) else result
