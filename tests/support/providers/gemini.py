"""Gemini's generateContent."""

import base64

from aiohttp import web

from tests.support.providers.strict import Prompt, StrictEndpoint, only_fields, require


class Gemini(StrictEndpoint):
    model = "gemini/gemini-3.8-flash"
    settings = {"extra_body": {"top_k": 20}}  # noqa: RUF012

    def __init__(self, script=()):
        super().__init__(script)
        self._signatures = set()

    def read(self, body, request):
        require(
            request.path.endswith(":generateContent") and "x-goog-api-key" in request.headers, "Not found."
        )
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
        return web.json_response(
            {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-001"}
        )
