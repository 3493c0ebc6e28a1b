"""Claude, through Anthropic's Messages API and through Bedrock's Converse API."""

import json
import re
import struct
import zlib

from aiohttp import web

from tests.support.endpoint import halves
from tests.support.providers.strict import Prompt, StrictEndpoint, events, fingerprint, only_fields, require


def read_conversation(tools, system, messages):
    """Claude's rules, on blocks in the form of the Messages API. Returns a `Prompt`."""
    blocks, points, ids, awaited, thoughts = [], [], set(), set(), 0

    def add(block):
        marked = '"cache_control"' in json.dumps(block)
        plain = {name: value for name, value in block.items() if name != "cache_control"}
        if plain.get("type") == "tool_result":  # A text is short for one block of text.
            content = plain["content"]
            plain["content"] = [content] if isinstance(content, str) else [each["text"] for each in content]
        blocks.append(plain)
        points.extend([len(blocks)] * marked)

    for block in ({"tools": tools}, *system):
        add(block)
    require(messages[0]["role"] == messages[-1]["role"] == "user", "The first and last role must be user.")
    for message in messages:
        content, start = message["content"], len(blocks)
        require(content, "All messages must have non-empty content.")
        answered = [each["tool_use_id"] for each in content[: len(awaited)] if each["type"] == "tool_result"]
        require(set(answered) == awaited, "tool_use ids were found without tool_result blocks right after.")
        awaited = {each["id"] for each in content if each["type"] == "tool_use"}
        require(not awaited & ids, "tool_use ids must be unique.")
        require(all(re.fullmatch(r"[\w-]+", each) for each in awaited), "A tool_use id has a bad form.")
        ids |= awaited
        for block in content:
            require(block["type"] != "text" or block["text"].strip(), "Text blocks must contain text.")
            if block["type"] == "thinking":
                thoughts += 1
                is_bound = block["signature"] == signature(blocks[:start], block["thinking"])
                require(is_bound, "The thinking block is bound to a different conversation.")
            add(block)
    require(len(points) <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    return Prompt([tool["name"] for tool in tools], blocks, points, thoughts)


def signature(prefix, thought):
    return fingerprint([prefix, thought])


def reply_blocks(prompt, turn):
    # Current models leave the thinking's text out unless they are asked for a summary.
    thought = turn.thought if turn.number % 2 else ""
    thinking = {"type": "thinking", "thinking": thought, "signature": signature(prompt.blocks, thought)}
    uses = [
        {"type": "tool_use", "id": f"toolu_{turn.number}_{index}", "name": name, "input": given}
        for index, (name, given) in enumerate(turn.calls)
    ]
    return [thinking, *[{"type": "text", "text": turn.text}] * bool(turn.text), *uses]


class AnthropicMessages(StrictEndpoint):
    model = "anthropic/claude-sonnet-5-5"

    def read(self, body, request):
        require(request.path.endswith("/v1/messages") and "x-api-key" in request.headers, "Not found.")
        only_fields(body, "model", "messages", "system", "tools", "max_tokens", "stream", "thinking")
        require(body.get("stream") or body["max_tokens"] <= 21_333, "Long requests must be streamed.")
        return read_conversation(body.get("tools", []), body.get("system", []), body["messages"])

    def write(self, body, prompt, turn):
        usage = {
            "input_tokens": 0,
            "cache_creation_input_tokens": turn.input_tokens - turn.cached_tokens,
            "cache_read_input_tokens": turn.cached_tokens,
            "output_tokens": 1,
        }
        head = {"id": "msg", "type": "message", "role": "assistant", "model": body["model"], "content": []}
        sent = [{"type": "message_start", "message": head | {"usage": usage, "stop_reason": None}}]
        for index, block in enumerate(reply_blocks(prompt, turn)):
            texts = {name: block[name] for name in ("thinking", "signature", "text") if name in block}
            opening = block | dict.fromkeys(texts, "") | ({"input": {}} if "input" in block else {})
            texts |= {"partial_json": json.dumps(block["input"])} if "input" in block else {}
            sent += [
                {"type": "content_block_start", "index": index, "content_block": opening},
                {"type": "ping"},
            ]
            sent += [
                {"type": "content_block_delta", "index": index, "delta": {"type": "delta", name: piece}}
                for name, text in texts.items()
                for piece in halves(text)
            ]
            sent.append({"type": "content_block_stop", "index": index})
        ending = {"stop_reason": "tool_use" if turn.calls else "end_turn"}
        sent.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 20}})
        return events(*sent, {"type": "message_stop"})


def frame(kind, fields, message_type="event"):
    """One message of Amazon's event stream: lengths, headers and payload, with two checksums."""
    named = {":message-type": message_type, f":{message_type}-type": kind}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in named.items()
    )
    payload = json.dumps(fields | {"p": "abcdef"}).encode()  # Bedrock pads each event.
    message = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


def converse_frames(content):
    for index, block in enumerate(content):
        place = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
            yield frame("contentBlockStart", place | {"start": start})
            deltas = [{"toolUse": {"input": half}} for half in halves(json.dumps(use["input"]))]
        elif "text" in block:
            deltas = [{"text": half} for half in halves(block["text"])]
        else:
            thought = block["reasoningContent"]["reasoningText"]
            deltas = [{"reasoningContent": {"text": half}} for half in halves(thought["text"]) if half]
            deltas.append({"reasoningContent": {"signature": thought["signature"]}})
        yield from (frame("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
        yield frame("contentBlockStop", place)


class BedrockConverse(StrictEndpoint):
    model = "bedrock/us.anthropic.claude-sonnet-5-5"

    def refusal(self, rule):
        return web.json_response({"message": rule}, status=400)

    def read(self, body, request):
        self._streams = request.path.endswith("/converse-stream")
        require(self._streams or request.path.endswith("/converse"), "Not found.")
        require("Authorization" in request.headers, "Missing Authentication Token")
        only_fields(
            body,
            "messages",
            "system",
            "toolConfig",
            "inferenceConfig",
            "additionalModelRequestFields",
            "additionalModelResponseFieldPaths",
        )
        require(body["inferenceConfig"].get("maxTokens", 0) > 4096, "The reply would stop at 4,096 tokens.")
        roles = [message["role"] for message in body["messages"]]
        require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "Roles must alternate.")
        tools = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ())]
        require(tools or '"toolUse"' not in json.dumps(body), "The toolConfig field must be defined.")
        messages = [each | {"content": self._blocks(each["content"])} for each in body["messages"]]
        return read_conversation(tools, self._blocks(body.get("system", ())), messages)

    def _blocks(self, content):
        blocks = []
        for block in content:
            [(kind, fields)] = block.items()
            if kind == "cachePoint":
                blocks[-1]["cache_control"] = fields
            elif kind == "reasoningContent":
                thought = fields["reasoningText"]
                blocks.append(
                    {"type": "thinking", "thinking": thought["text"], "signature": thought["signature"]}
                )
            elif kind == "toolUse":
                blocks.append({"type": "tool_use", "id": fields["toolUseId"], **fields})
            elif kind == "toolResult":
                blocks.append({"type": "tool_result", "tool_use_id": fields["toolUseId"], **fields})
            else:
                only_fields(block, "text", "image")
                blocks.append({"type": kind, **block})
        return blocks

    def write(self, body, prompt, turn):
        content = []
        for block in reply_blocks(prompt, turn):
            if block["type"] == "thinking":
                thought = {"text": block["thinking"], "signature": block["signature"]}
                content.append({"reasoningContent": {"reasoningText": thought}})
            elif block["type"] == "tool_use":
                content.append(
                    {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
                )
            else:
                content.append({"text": block["text"]})
        usage = {
            "inputTokens": 0,
            "cacheWriteInputTokens": turn.input_tokens - turn.cached_tokens,
            "cacheReadInputTokens": turn.cached_tokens,
            "outputTokens": 20,
            "totalTokens": turn.input_tokens + 20,
        }
        output = {"message": {"role": "assistant", "content": content}}
        reason = "tool_use" if turn.calls else "end_turn"
        if self._streams:
            ending = frame("messageStop", {"stopReason": reason}), frame("metadata", {"usage": usage})
            frames = [frame("messageStart", {"role": "assistant"}), *converse_frames(content), *ending]
            return web.Response(body=b"".join(frames), content_type="application/vnd.amazon.eventstream")
        return web.json_response({"output": output, "stopReason": reason, "usage": usage})
