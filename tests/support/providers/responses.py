"""OpenAI's Responses API."""

import json

from tests.support.providers.strict import Prompt, StrictEndpoint, events, only_fields, require


class OpenAIResponses(StrictEndpoint):
    model = "openai/gpt-5.6"
    # With this and tools, LiteLLM chooses the Responses API by itself. The route makes it do so always.
    settings = {"reasoning_effort": "high", "model": "openai/responses/gpt-5.6"}  # noqa: RUF012

    def read(self, body, request):
        require(request.path == "/v1/responses", "Not found.")
        known = (
            "instructions",
            "reasoning",
            "stream",
            "include",
            "store",
            "max_output_tokens",
            "service_tier",
        )
        only_fields(body, "model", "input", "tools", *known)
        tools, items = body.get("tools", []), body["input"]
        require(all(tool.get("strict") is False for tool in tools), "Optional arguments would be required.")
        awaited, ids = set(), set()
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item["type"] == "reasoning":
                require(item["id"].startswith("rs_"), "Item not found.")
                is_followed = following.get("type") == "function_call" or following.get("role") == "assistant"
                require(is_followed, "Item of type 'reasoning' was provided without its following item.")
                require(item["id"] not in ids, "Duplicate item found.")
                ids.add(item["id"])
            elif item["type"] == "function_call":
                awaited.add(item["call_id"])
            elif item["type"] == "function_call_output":
                require(item["call_id"] in awaited, "No tool call found for function call output.")
                awaited.remove(item["call_id"])
        require(not awaited, "No tool output found for function call.")
        # The cache is written at the last message alone.
        blocks = [[tools, body.get("instructions")], *items]
        return Prompt([tool["name"] for tool in tools], blocks, [len(blocks)], len(ids))

    def write(self, body, prompt, turn):
        summary = [{"type": "summary_text", "text": turn.thought}] * (turn.number % 2)
        output = [{"type": "reasoning", "id": f"rs_{turn.number}", "summary": summary}]
        if turn.text:
            content = [{"type": "output_text", "text": turn.text, "annotations": []}]
            head = {"type": "message", "id": f"msg_{turn.number}", "role": "assistant", "status": "completed"}
            output.append(head | {"content": content})
        for index, (name, given) in enumerate(turn.calls):
            ids = {"id": f"fc_{turn.number}_{index}", "call_id": f"call_{turn.number}_{index}"}
            output.append({"type": "function_call", "name": name, "arguments": json.dumps(given), **ids})
        usage = {
            "input_tokens": turn.input_tokens,
            "input_tokens_details": {"cached_tokens": turn.cached_tokens},
            "output_tokens": 20,
            "output_tokens_details": {"reasoning_tokens": 10},
            "total_tokens": turn.input_tokens + 20,
        }
        head = {"id": "resp", "object": "response", "created_at": 0, "model": body["model"], "error": None}
        return events(
            {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
            {"type": "response.output_text.delta", "delta": turn.text},
            {
                "type": "response.completed",
                "response": head | {"status": "completed", "output": output, "usage": usage},
            },
        )
