"""The providers' own formats, which LiteLLM translates: their streams, and what LiteLLM leaves out."""

from collections import defaultdict
from typing import Any

import orjson

from harness_core.backbones.transport.streams import Stream
from harness_core.backbones.wire import REPLY_LIMITS, Json

# Any other field of a request to Gemini is a setting, and belongs in `generationConfig`.
_GEMINI_FIELDS = frozenset(
    {
        "contents", "systeminstruction", "tools", "toolconfig", "safetysettings", "generationconfig",
        "cachedcontent", "labels", "modelarmorconfig", "servicetier", "store",
    }
)  # fmt: skip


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
                block["input"] = _arguments(text)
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

    @property
    def is_complete(self) -> bool:
        return self.has_ended

    def whole(self) -> Json:
        return self._response | {"output": self._response.get("output") or self._items}


class GeminiStream(Stream):
    """Gemini's `streamGenerateContent`, each of whose events is a small reply."""

    def __init__(self) -> None:
        self._reply: Json = {}
        self._candidate: Json = {}
        self._usage: Json = {}
        # The streamed parts, in runs that each become one part of the whole reply.
        self._runs: list[list[Json]] = []

    def add(self, event: Json) -> None:
        self._reply |= event
        self._usage |= event.get("usageMetadata") or {}
        for candidate in event.get("candidates") or ():
            if self._candidate.get("finishReason", "STOP") == "STOP":
                self._candidate |= candidate
            for part in (candidate.get("content") or {}).get("parts") or ():
                self.size += len(part["text"] if "text" in part else str(part))
                if self._runs and _continues(self._runs[-1][-1], part):
                    self._runs[-1].append(part)
                elif part.get("text") != "" or "thoughtSignature" in part:
                    self._runs.append([part])

    @property
    def is_complete(self) -> bool:
        return bool(finish_reason(self._reply | {"candidates": [self._candidate]}))

    def whole(self) -> Json:
        parts = [
            run[-1] | {"text": "".join(part["text"] for part in run)} if len(run) > 1 else run[0]
            for run in self._runs
        ]
        candidate = self._candidate | {"content": {"role": "model", "parts": parts}}
        return self._reply | {"candidates": [candidate], "usageMetadata": self._usage}


def _continues(last: Json, part: Json) -> bool:
    """Whether `part` continues the text of `last`. A signature ends the text that it covers."""
    is_text = "text" in last and "text" in part and "thoughtSignature" not in last
    return is_text and last.get("thought") == part.get("thought")


class ConverseStream(Stream):
    """Bedrock's ConverseStream."""

    def __init__(self) -> None:
        self._reply: Json = {}
        self._calls: dict[int, Json] = {}
        # By block and kind of block, the pieces of each field.
        self._pieces: defaultdict[tuple[int, str], defaultdict[str, list[str]]] = defaultdict(
            lambda: defaultdict(list)
        )

    def add(self, event: Json) -> None:
        match event:
            case {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}:
                for kind in delta.keys() & {"text", "toolUse", "reasoningContent"}:
                    for name, piece in (delta if kind == "text" else delta[kind]).items():
                        self._pieces[index, kind][name].append(piece)
                        self.size += len(piece)
            case {"contentBlockStart": {"contentBlockIndex": index, "start": {"toolUse": call}}}:
                self._calls[index] = call
                self._pieces[index, "toolUse"]["input"] = []
                self.size += 100
            case {"messageStop": fields} | {"metadata": fields}:
                self._reply |= fields

    @property
    def is_complete(self) -> bool:
        return bool(self._reply.get("stopReason"))

    def whole(self) -> Json:
        content: list[Json] = []
        for (index, kind), pieces in self._pieces.items():
            block: Json = {name: "".join(each) for name, each in pieces.items()}
            if kind == "toolUse":
                block = self._calls[index] | {"input": _arguments(block["input"] or "{}")}
            elif kind == "reasoningContent" and "redactedContent" not in block:
                block = {"reasoningText": {"text": ""} | block}
            content.append(block if kind == "text" else {kind: block})
        return self._reply | {"output": {"message": {"role": "assistant", "content": content}}}


def _arguments(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return {"unreadable_arguments": text}  # The tool will refuse this.


def with_usage(reply: Json) -> Json:
    """LiteLLM cannot read a reply that lacks its usage. A count of zero stands for one that is missing."""
    if "candidates" in reply:
        return {"usageMetadata": {}} | reply
    if "stopReason" in reply:
        counts = dict.fromkeys(("inputTokens", "outputTokens", "totalTokens"), 0)
        return reply | {"usage": counts | (reply.get("usage") or {})}
    if "stop_reason" in reply:
        return reply | {"usage": reply.get("usage") or {}}
    return reply


def mend_responses_request(body: Json, extra_body: Json) -> Json:
    """Adds `extra_body`, and turns off strict tools, whose optional arguments would become required."""
    extra = {"max_output_tokens" if name in REPLY_LIMITS else name: each for name, each in extra_body.items()}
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
        first, *rest = ("max_output_tokens" if name in REPLY_LIMITS else name).split("_")
        config.pop("_".join([first, *rest]), None)  # Gemini takes either spelling, but not both.
        config[first + "".join(map(str.title, rest))] = value
    return mended


def finish_reason(reply: Json) -> str | None:
    """The provider's own finish reason. LiteLLM turns most reasons, and a missing one, into "stop"."""
    if "candidates" in reply or "promptFeedback" in reply:
        is_blocked = (reply.get("promptFeedback") or {}).get("blockReason")
        candidates: list[Json] = reply.get("candidates") or [{}]
        return "content_filter" if is_blocked else candidates[0].get("finishReason")
    if reply.get("object") == "response":
        unfinished = None if reply.get("status", "completed") == "completed" else "interrupted"
        return (reply.get("incomplete_details") or {}).get("reason") or unfinished or "stop"
    names = [name for name in ("stop_reason", "stopReason", "done_reason") if name in reply]
    return reply[names[0]] if names else "stop"
