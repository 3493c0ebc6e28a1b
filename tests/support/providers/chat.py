"""Chat Completions, with the strictest habits of the servers that speak it."""

import json

from harness_core.backbones.backbone import OpenAICompatible
from tests.support.endpoint import chunks, event_stream
from tests.support.providers.strict import Prompt, StrictEndpoint, only_fields, require


class ChatCompletions(StrictEndpoint):
    """It has Mistral's alternation, DeepSeek's demand for reasoning, GLM's template and GPT's cache."""

    model = "strict-chat"

    def backbone(self, **settings):
        return OpenAICompatible(name="strict", model=self.model, base_url=self.url, **settings)

    def read(self, body, request):
        only_fields(body, "model", "messages", "tools", "stream", "stream_options", "max_tokens")
        messages = body["messages"]
        ids, awaited, speaker = set(), [], "user"
        for index, message in enumerate(messages):
            only_fields(message, "role", "content", "tool_calls", "tool_call_id", "reasoning_content")
            role, calls = message["role"], message.get("tool_calls", ())
            require(role != "system" or index == 0, "System message must be at the beginning.")
            if role == "tool":
                require(awaited[:1] == [message["tool_call_id"]], "A tool message must answer a call.")
                require(isinstance(message["content"], str), "Images are only allowed in user messages.")
                awaited.pop(0)
                continue
            require(not awaited, "Each tool_call_id must be followed by a tool message.")
            require(message["content"] or calls, "A message must have content or tool calls.")
            if calls:
                require("reasoning_content" in message, "The `reasoning_content` must be passed back.")
                awaited = [call["id"] for call in calls]
                require(len(ids) + len(awaited) == len(ids := ids | set(awaited)), "Duplicate tool call id.")
                require(
                    all(isinstance(json.loads(c["function"]["arguments"]), dict) for c in calls), "Bad JSON."
                )
            elif role != "system":
                require(role == speaker, "Conversation roles must alternate user and assistant roles.")
                speaker = "assistant" if role == "user" else "user"
        require(not awaited, "Each tool_call_id must be followed by a tool message.")
        # The template leaves out the reasoning that comes before the last user message.
        last_user = max(index for index, message in enumerate(messages) if message["role"] == "user")
        earlier = [each | {"reasoning_content": ""} for each in messages[:last_user]]
        blocks = [body.get("tools"), *earlier, *messages[last_user:]]
        thoughts = sum(bool(each.get("reasoning_content", "").strip()) for each in blocks[1:])
        names = [tool["function"]["name"] for tool in body.get("tools", ())]
        return Prompt(names, blocks, [len(blocks)], thoughts)

    def write(self, body, prompt, turn):
        calls = [
            {"id": "call_0", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for name, given in turn.calls
        ]
        message = {"reasoning_content": turn.thought, "content": turn.text, "tool_calls": calls}
        usage = {
            "prompt_tokens": turn.input_tokens,
            "prompt_tokens_details": {"cached_tokens": turn.cached_tokens},
            "completion_tokens": 20,
        }
        ending = [{"choices": [], "usage": usage, "model": self.model}]
        return event_stream(*chunks(message, "tool_calls" if calls else "stop"), *ending)
