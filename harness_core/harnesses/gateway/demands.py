"""What a request demands of the reply's form: a tool choice, a JSON format and stop sequences.

The first two go to the provider. Some providers refuse them and some ignore them without a word, so the model
is also told in words.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from harness_core.harnesses.gateway.conversation import ToolNames
from harness_core.messages import Message

_FENCED = re.compile(r"\s*```(?:json)?\s*\n(.*)\n\s*```\s*", re.DOTALL)


@dataclass(frozen=True)
class Demands:
    # "auto", "none" or "required".
    calls: str
    tool: str | None
    # As Chat Completions' `response_format`. `None` is free text.
    form: dict[str, Any] | None
    stops: tuple[str, ...]

    @classmethod
    def of(cls, body: dict[str, Any]) -> Self:
        """Reads the demands from a request in any of the three formats."""
        choice = body.get("tool_choice") or "auto"
        choice = {"type": choice} if isinstance(choice, str) else choice
        calls = {"any": "required"}.get(choice["type"], choice["type"]) if body.get("tools") else "auto"
        output = body.get("text") or body.get("output_config") or {}
        form = body.get("response_format") or output.get("format")
        stops = body.get("stop") or body.get("stop_sequences") or ()
        stops = (stops,) if isinstance(stops, str) else tuple(map(str, filter(None, stops)))
        return cls(calls, choice.get("function", choice).get("name"), _response_format(form), stops)

    def among(self, names: ToolNames) -> Self:
        """The same demands, limited to the tools that the model is offered and using its names for them."""
        return replace(self, calls=self.calls if names.schemas else "auto", tool=names.seen(self.tool))

    def fields(self) -> dict[str, Any]:
        """The demands as fields of a Chat Completions request."""
        fields: dict[str, Any] = {"response_format": self.form} if self.form else {}
        if self.tool:
            fields["tool_choice"] = {"type": "function", "function": {"name": self.tool}}
        elif self.calls in ("none", "required"):
            fields["tool_choice"] = self.calls
        return fields

    def notices(self) -> list[str]:
        if self.tool:
            return [f"Reply by calling {self.tool}."]
        if self.calls == "required":
            return ["Reply with a tool call."]
        notices = ["Reply without calling a tool."] if self.calls == "none" else []
        if self.form:
            schema = self.form.get("json_schema", {}).get("schema")
            matching = f" that matches this schema: {json.dumps(schema)}" if schema else "."
            notices.append(f"A reply that calls no tool must be nothing but a JSON object{matching}")
        return notices

    def applied(self, reply: Message) -> Message:
        text = reply.text
        for stop in self.stops:
            text = text.partition(stop)[0]
        if self.form and (fenced := _FENCED.fullmatch(text)):
            text = fenced[1]
        return reply if text == reply.text else replace(reply, text=text)


def _response_format(form: dict[str, Any] | None) -> dict[str, Any] | None:
    """Converts the JSON format of any dialect to the `response_format` of Chat Completions."""
    if not form or form["type"] == "text":
        return None
    given = form.get("json_schema", form)
    if not given.get("schema"):
        return {"type": "json_object"}
    known = {key: given[key] for key in ("name", "description", "schema", "strict") if key in given}
    return {"type": "json_schema", "json_schema": {"name": "reply"} | known}
