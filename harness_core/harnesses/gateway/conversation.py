"""Turns the history that a program sends into the history that the model really wrote."""

import base64
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from harness_core.backbones.wire import Json, storable_text
from harness_core.messages import Image, Message, Speaker, ToolCall, ToolSchema
from harness_core.tools.mcp.server import SERVER

_IMAGE_URL = re.compile(r"data:(image/(?:png|jpeg|gif|webp));base64,(.+)", re.DOTALL)
# Each program has its own way to put a server's name before a tool's, as in `mcp__harness__submit`.
_SERVER_PREFIX = re.compile(rf"^(mcp[_.-]+)?{SERVER}[_.-]+")
_EMPTY_REPLY = "(no reply)"
_NOT_CARRIED_OUT = "Refused: this call was not carried out."


class ProgramHistory:
    """Shows a program only a reply's text and calls, and puts the whole reply back into its later requests.

    The provider thus gets its reasoning, signatures and call ids back, even if the program would drop them.
    """

    def __init__(self, sees_images: bool) -> None:
        self._sees_images = sees_images
        # The reply and the provider's call id, by the id that we gave the program. Ours are unique, and a
        # provider's may repeat.
        self._calls: dict[str, tuple[Message, str]] = {}
        # Replies with no call, by the reply before them and their text.
        self._prose: dict[tuple[str | None, str], Message] = {}

    def show(self, history: Sequence[Message], reply: Message, calls: Sequence[ToolCall]) -> Message:
        """The reply as the program gets it, with those of its calls that are to be carried out."""
        shown = []
        for call in calls:
            call_id = f"call_{len(self._calls) + 1}"
            self._calls[call_id] = reply, call.id
            shown.append(ToolCall(call_id, call.name, call.arguments.strip() or "{}"))
        text = reply.text.strip()
        if not shown:
            text = text or _EMPTY_REPLY
            self._prose[_last_reply_id(history), text] = reply
        return Message("assistant", text, tuple(shown))

    def history(self, chat: Sequence[Json]) -> list[Message]:
        history: list[Message] = []
        # Where the result of each of the last reply's calls stands. Results come in any order, or not at all.
        places: dict[str, int] = {}
        for message in _joined(self._messages(chat)):
            if message.speaker == "tool":
                known = self._calls.get(message.call_id or "")
                call_id = known[1] if known else message.call_id
                if call_id in places:
                    history[places[call_id]] = replace(message, call_id=call_id)
            elif message.speaker == "assistant":
                reply = self._original(history, message)
                history.append(reply)
                places = {call.id: len(history) + index for index, call in enumerate(reply.tool_calls)}
                history += [Message("tool", _NOT_CARRIED_OUT, call_id=call.id) for call in reply.tool_calls]
            else:
                history.append(message)
        return history

    def _original(self, history: Sequence[Message], shown: Message) -> Message:
        if not shown.tool_calls:
            return self._prose.get((_last_reply_id(history), shown.text.strip()), shown)
        return self._calls.get(shown.tool_calls[0].id, (shown,))[0]

    def _messages(self, chat: Sequence[Json]) -> Iterator[Message]:
        leading = True
        for fields in chat:
            speaker: Speaker = fields["role"] if fields["role"] in ("assistant", "tool") else "user"
            # Many chat templates take a system message only at the start.
            leading = leading and fields["role"] in ("system", "developer")
            calls = tuple(
                ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
                for call in fields.get("tool_calls") or ()
            )
            text, images = self._content(fields.get("content") or "")
            text = storable_text(text)
            yield Message("system" if leading else speaker, text, calls, fields.get("tool_call_id"), images)

    def _content(self, content: str | list[Json]) -> tuple[str, tuple[Image, ...]]:
        if isinstance(content, str):
            return content, ()
        texts, images = [], []
        for part in content:
            if part["type"] in ("text", "input_text", "output_text"):
                texts.append(part["text"])
            elif (
                self._sees_images
                and part["type"] == "image_url"
                and (image := _IMAGE_URL.fullmatch(part["image_url"]["url"]))
            ):
                images.append(Image(base64.b64decode(image[2]), image[1]))
            else:
                texts.append("(An attachment that cannot be shown to you.)")
        return "\n\n".join(texts), tuple(images)


class ToolNames:
    """The tools of one request. Ours go by the names that they have in every other harness."""

    def __init__(self, tools: Sequence[Json], ours: Collection[str], own_tools: bool = True) -> None:
        """With `own_tools=False`, the model can neither see nor call the program's own tools."""
        functions = {tool["function"]["name"]: tool["function"] for tool in tools}
        bare = {name: _SERVER_PREFIX.sub("", name) for name in functions}
        # A program that puts a prefix before ours may have a `read` of its own.
        served = {name for name in functions if name != bare[name] and bare[name] in ours}
        served = served or functions.keys() & ours
        self._hidden = set() if own_tools else functions.keys() - served
        visible = functions.keys() - self._hidden
        self.schemas: list[ToolSchema] = []
        # Maps the name that the model sees to the name that the program uses.
        self._shown: dict[str, str] = {}
        for name, function in functions.items():
            if name in visible:
                seen = bare[name] if name in served and bare[name] not in visible else name
                self._shown[seen] = name
                parameters = function.get("parameters") or {"type": "object", "properties": {}}
                self.schemas.append(ToolSchema(seen, function.get("description") or "", parameters))

    def offers(self, name: str | None) -> bool:
        return name in self._shown

    def seen(self, name: str | None) -> str | None:
        """The name by which the model knows one of the program's tools, if it is offered that."""
        return next((seen for seen, shown in self._shown.items() if shown == name), None)

    def shown(self, name: str) -> str:
        """The name by which the program knows a tool that the model called, or one that it will refuse."""
        return self._shown.get(name) or (f"no_{name}" if name in self._hidden else name)


def _joined(messages: Iterator[Message]) -> list[Message]:
    """Joins consecutive messages from one speaker, which strict chat templates refuse."""
    joined: list[Message] = []
    for message in messages:
        if joined and message.speaker == joined[-1].speaker != "tool":
            first = joined.pop()
            message = Message(
                message.speaker,
                "\n\n".join(filter(None, (first.text, message.text))),
                first.tool_calls + message.tool_calls,
                images=first.images + message.images,
            )
        joined.append(message)
    return joined


def _last_reply_id(history: Sequence[Message]) -> str | None:
    return next((message.id for message in reversed(history) if message.speaker == "assistant"), None)
