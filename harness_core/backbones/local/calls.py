"""Calls to the embedded server, which can hold a model to exactly one valid tool call.

Left alone, a very small model answers in prose, and llama.cpp's `tool_choice` does not stop it.
"""

import json
import re
from dataclasses import dataclass, replace

import orjson

from harness_core.backbones.failures import ProviderError
from harness_core.backbones.transport.direct import ask, bearer_target
from harness_core.backbones.transport.exchange import Target, post
from harness_core.backbones.wire import Json

# The default model's own format. A call that was cut off lacks its end.
_CALL = re.compile(r'<tool_call>\n\{"name": "([^"]+)", "arguments": (.*?)(?:\}\n</tool_call>)?', re.DOTALL)
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True)
class EmbeddedServer:
    address: str
    key: str
    silence_seconds: float | None

    async def complete(self, request: Json, may_stream: bool) -> Json:
        try:
            # The name that the server gives its model is a path on this machine.
            return await self._complete(request, may_stream) | {"model": None}
        except ProviderError as error:
            if error.status is None:
                raise
            # Retrying cannot help with this server's errors, so all become status 400. With one call at a
            # time, an error about the context size is a true overflow.
            raise replace(error, status=400) from None

    async def _complete(self, request: Json, may_stream: bool) -> Json:
        force_tool_call = request.pop("force_tool_call")
        if tools := request.get("tools"):
            prompt = (await self._post("/apply-template", request))["prompt"]
            if force_tool_call:
                return await self._forced_call(prompt, request)
            if prompt == (await self._post("/apply-template", request | {"tools": []}))["prompt"]:
                raise ProviderError(
                    "This model's chat template has no place for tools, so it would never see the "
                    f"{len(tools)} that the harness offers. Use a model that was trained to call tools, or "
                    "harness=direct.",
                    400,
                )
        return await ask(self._target("/v1/chat/completions"), request, may_stream)

    async def _forced_call(self, prompt: str, request: Json) -> Json:
        """The chat endpoint refuses a grammar together with tools, so this uses plain text completion."""
        sampling = {name: value for name, value in request.items() if name not in ("messages", "tools")}
        grammar = _grammar([tool["function"] for tool in request["tools"]])
        reply = await self._post("/completion", {**sampling, "prompt": prompt, "grammar": grammar})
        message: Json = {"content": reply["content"]}
        if call := _CALL.fullmatch(reply["content"]):
            message = {"tool_calls": [{"function": {"name": call[1], "arguments": call[2]}}]}
        is_cut_off = reply["stop_type"] == "limit"
        return {
            "choices": [{"message": message, "finish_reason": "length" if is_cut_off else "stop"}],
            "usage": {
                "prompt_tokens": reply["tokens_evaluated"],
                "prompt_tokens_details": {"cached_tokens": reply["timings"]["cache_n"]},
                "completion_tokens": reply["tokens_predicted"],
            },
        }

    async def _post(self, path: str, body: Json) -> Json:
        return await post(self._target(path), orjson.dumps(body))

    def _target(self, path: str) -> Target:
        return bearer_target(self.address + path, self.key, self.silence_seconds, may_use_proxy=False)


def _grammar(functions: list[Json]) -> str:
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": function["name"]}, "arguments": function["parameters"]},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for function in functions
    ]
    schema = json.dumps({"anyOf": calls, "x-guidance": _SPACING})
    # The newline and the closing tag belong inside: the model's usual last token of a call spans them.
    return f'%llguidance {{}}\nstart: "<tool_call>\\n" call "\\n</tool_call>"\ncall: %json {schema}'
