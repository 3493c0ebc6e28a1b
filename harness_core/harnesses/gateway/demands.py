"""What a request demands of the reply's form: a tool choice, a JSON format and stop sequences.

Providers differ in which of these they accept, so the model is told in words, which works on every backbone.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from harness_core.messages import Message

_FENCED = re.compile(r"\s*```(?:json)?\s*\n(.*)\n\s*```\s*", re.DOTALL)


@dataclass(frozen=True)
class Demands:
    # "auto", "none" or "required".
    calls: str
    tool: str | None
    # `None` is free text, and an empty schema any JSON object.
    schema: dict[str, Any] | None
    stops: tuple[str, ...]

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        """From a request in any of the three formats."""
        choice = body.get("tool_choice") or "auto"
        choice = {"type": choice} if isinstance(choice, str) else choice
        calls = {"any": "required"}.get(choice["type"], choice["type"]) if body.get("tools") else "auto"
        form = body.get("response_format") or (body.get("text") or body.get("output_config") or {}).get(
            "format"
        )
        schema = None
        if form and form["type"] != "text":
            schema = form.get("json_schema", form).get("schema") or {}
        stops = body.get("stop") or body.get("stop_sequences") or ()
        stops = (stops,) if isinstance(stops, str) else tuple(map(str, filter(None, stops)))
        return cls(calls, choice.get("function", choice).get("name"), schema, stops)

    def notices(self) -> list[str]:
        if self.tool:
            return [f"Reply by calling {self.tool}."]
        if self.calls == "required":
            return ["Reply with a tool call."]
        notices = ["Reply without calling a tool."] if self.calls == "none" else []
        if self.schema is not None:
            matching = f" that matches this schema: {json.dumps(self.schema)}" if self.schema else "."
            notices.append(f"A reply that calls no tool must be nothing but a JSON object{matching}")
        return notices

    def applied(self, reply: Message) -> Message:
        text = reply.text
        for stop in self.stops:
            text = text.partition(stop)[0]
        if self.schema is not None and (fenced := _FENCED.fullmatch(text)):
            text = fenced[1]
        return reply if text == reply.text else replace(reply, text=text)
