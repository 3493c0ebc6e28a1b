"""Gemini's generateContent."""

import base64

from aiohttp import web

from tests.support.endpoint import event_stream, halves
from tests.support.providers.strict import Prompt, StrictEndpoint, only_fields, require


class Gemini(StrictEndpoint):
    model = "gemini/gemini-3.8-flash"
    settings = {"extra_body": {"top_k": 20}}  # noqa: RUF012

    def __init__(self, script=()):
        super().__init__(script)
        self._signatures = set()

    def read(self, body, request):
        self._streams = request.path_qs.endswith(":streamGenerateContent?alt=sse")
        require(self._streams or request.path.endswith(":generateContent"), "Not found.")
        require("x-goog-api-key" in request.headers, "The key is missing.")
        only_fields(body, "contents", "system_instruction", "tools", "generationConfig")
        functions = [each for tool in body.get("tools", ()) for each in tool["function_declarations"]]
        require("additionalProperties" not in str(functions), 'Unknown name "additionalProperties".')
        contents, awaited, thoughts = body["contents"], [], 0
        for before, content in zip([{}, *contents], contents, strict=False):
            parts = content["parts"]
            require(parts, "contents.parts must not be empty.")
            answered = [part["function_response"]["name"] for part in parts if "function_response" in part]
            require(answered == awaited, "The function responses must match the calls of the turn before.")
            calls = [part for part in parts if "function_call" in part]
            awaited = [part["function_call"]["name"] for part in calls]
            if calls:
                require(before.get("role") == "user", "A function call turn must come after a user turn.")
                require(
                    calls[0].get("thoughtSignature") in self._signatures, "A thought_signature is missing."
                )
                thoughts += 1
        require(contents[-1]["role"] == "user", "The last turn must be the user's.")
        blocks = [[functions, body.get("system_instruction")], *contents]
        # Its cache is implicit, and finds any repeated prefix.
        return Prompt([each["name"] for each in functions], blocks, range(1, len(blocks) + 1), thoughts)

    def write(self, body, prompt, turn):
        signature = base64.b64encode(turn.thought.encode()).decode()
        self._signatures.add(signature)
        parts = [{"functionCall": {"name": name, "args": given}} for name, given in turn.calls]
        parts = [{"text": turn.text}] * bool(turn.text) + parts
        parts[-max(len(turn.calls), 1)]["thoughtSignature"] = signature
        usage = {
            "promptTokenCount": turn.input_tokens,
            "cachedContentTokenCount": turn.cached_tokens,
            "candidatesTokenCount": 5,
            "thoughtsTokenCount": 15,
            "totalTokenCount": turn.input_tokens + 20,
        }
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        reply = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-001"}
        if not self._streams:
            return web.json_response(reply)
        # Text comes in pieces, and its signature in an empty one. The last event has the usage alone.
        pieces = [{"text": half} for half in halves(turn.text) if half]
        pieces += [part | {"text": ""} if "text" in part else part for part in parts]
        events = [{"candidates": [{"content": {"role": "model", "parts": [piece]}}]} for piece in pieces]
        ending = {"candidates": [candidate | {"content": {"role": "model", "parts": [{"text": ""}]}}]}
        return event_stream(
            *events, ending, {"usageMetadata": usage, "modelVersion": "gemini-001"}, done=False
        )
