"""The providers' own formats, which LiteLLM translates: their streams, and what LiteLLM leaves out."""

from collections import defaultdict

import orjson

from harness_core.backbones.failures import ProviderError
from harness_core.backbones.transport.streams import Stream
from harness_core.backbones.wire import Json

# Any other field of a request to Gemini is a setting, and belongs in `generationConfig`.
_GEMINI_FIELDS = frozenset(
    {
        "contents", "systeminstruction", "tools", "toolconfig", "safetysettings", "generationconfig",
        "cachedcontent", "labels", "modelarmorconfig", "servicetier", "store",
    }
)  # fmt: skip
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens")


class MessagesStream(Stream):
    """Anthropic's Messages API."""

    def __init__(self) -> None:
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, event: Json) -> None:
        match event["type"]:
            case "content_block_delta":
                for name, piece in event["delta"].items():
                    if name != "type" and type(piece) is str:
                        self._pieces[event["index"], name].append(piece)
                        self.size += len(piece)
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "message_start":
                self._message = event["message"]
            case "message_delta":
                counts = {name: count for name, count in (event.get("usage") or {}).items() if count}
                self._message |= event["delta"] | {"usage": self._message.get("usage", {}) | counts}
            case "message_stop":
                self.has_ended = True

    @property
    def is_complete(self) -> bool:
        return bool(self._message.get("stop_reason"))

    def whole(self) -> Json:
        for (index, name), pieces in self._pieces.items():
            block, text = self._blocks.setdefault(index, {}), "".join(pieces)
            if name != "partial_json":
                block[name] = text
            elif text:
                try:
                    block["input"] = orjson.loads(text)
                except orjson.JSONDecodeError:
                    block["input"] = {"unreadable_arguments": text}  # The tool will refuse this.
        return self._message | {"content": list(self._blocks.values())}


class ResponsesStream(Stream):
    """OpenAI's Responses API, whose last event holds the whole reply."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        kind = event["type"]
        if "delta" in event:
            self.size += len(event["delta"])
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response, self.has_ended = event["response"], True
        elif kind == "error":
            raise ProviderError(f"{event.get('message')} ({event.get('code')})", has_begun=True)

    @property
    def is_complete(self) -> bool:
        return self.has_ended

    def whole(self) -> Json:
        return self._response | {"output": self._response.get("output") or self._items}


def mend_responses_request(body: Json, extra_body: Json) -> Json:
    """A tool is strict unless it says otherwise, and a strict tool's optional arguments become required."""
    extra = {
        "max_output_tokens" if name in _REPLY_LIMITS else name: each for name, each in extra_body.items()
    }
    tools = [tool | {"strict": False} for tool in body.get("tools") or ()]
    return extra | body | ({"tools": tools} if tools else {})


def mend_gemini_request(body: Json) -> Json:
    settings = {
        name: value for name, value in body.items() if name.replace("_", "").lower() not in _GEMINI_FIELDS
    }
    if not settings:
        return body
    mended = {name: value for name, value in body.items() if name not in settings}
    config = mended["generationConfig"] = dict(body.get("generationConfig") or {})
    for name, value in settings.items():
        first, *rest = ("max_output_tokens" if name in _REPLY_LIMITS else name).split("_")
        config.pop("_".join([first, *rest]), None)  # Gemini takes either spelling, but not both.
        config[first + "".join(map(str.title, rest))] = value
    return mended


def finish_reason(reply: Json) -> str | None:
    """As the provider gave it. LiteLLM reports most of them, and a missing one, as "stop"."""
    if "candidates" in reply or "promptFeedback" in reply:
        is_blocked = (reply.get("promptFeedback") or {}).get("blockReason")
        candidates: list[Json] = reply.get("candidates") or [{}]
        return "content_filter" if is_blocked else candidates[0].get("finishReason")
    if reply.get("object") == "response":
        unfinished = None if reply.get("status", "completed") == "completed" else "interrupted"
        return (reply.get("incomplete_details") or {}).get("reason") or unfinished or "stop"
    names = [name for name in ("stop_reason", "stopReason", "done_reason") if name in reply]
    return reply[names[0]] if names else "stop"
