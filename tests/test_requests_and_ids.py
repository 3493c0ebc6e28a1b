"""A built-in harness whose requests change must get a new id, or a table would mix old and new episodes.

The record holds each harness's id and a hash of its requests. It can only guard a harness that still has
the recorded id, so renew it after changing one: `python -m tests.test_requests_and_ids`.
"""

import json
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import pytest

from harness_core.digests import digest
from harness_core.harnesses import loop
from harnessgrid import Budget, testing
from harnessgrid.testing import call
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid

RECORD = Path(__file__).with_name("fixtures") / "requests_and_ids.json"
RENEW = "python -m tests.test_requests_and_ids"
# Outside agents write their own requests, and the last two make none.
LEFT_OUT = {"claude_code", "codex", "command", "mini_swe_agent", "opencode", "longhorizon_claude_code"}
LEFT_OUT |= {"nop", "oracle"}
HARNESSES = sorted(ConfigSource().options("harness").keys() - LEFT_OUT)
DOCUMENTS = {
    "gold.txt": "Gold\n\n| Year | Tonnes |\n|---|---|\n| 1950 | 41 |\n\nGold output was 41 tonnes.\n",
    "silver.txt": "Silver output was 7 tonnes, and gold is reported apart.\n",
}
QUOTE = {"quote": "Gold output was 41 tonnes.", "value": 41}
# A role takes each of these steps whose tool it has, and then its ending.
STEPS = [
    call("search", query="gold output"),
    call("read", document="missing.txt"),
    call("read", document="gold.txt"),
    call("add_evidence", source="S9", fact="From nowhere", **QUOTE),
    call("add_evidence", source="S1", fact="Output was 41 tonnes", **QUOTE),
    call("update_conclusions", judgments=[{"claim": "It is 41", "evidence": ["E1"]}], gaps=["Revisions"]),
    call("update_notes", notes="It is 41."),
    call("calculate", code="41 * 2"),
    call("revise_evidence", evidence="E1", source="S1", fact="Gold output was 41 tonnes", **QUOTE),
]
BUDGET = Budget(turns=len(STEPS) + 3, searches=5, read_tokens=10_000)
CONTRACT = {"goal": "Find the output.", "criteria": ["It is quoted."]}
DECISIONS = [
    {"decision": "execute", "contract": CONTRACT, "add": [{"kind": "requirement", "text": "Give it."}]},
    {"decision": "done", "update": [{"record": "R1", "status": "completed", "audit": 1}]},
]
AUDIT = {"findings": "It holds.", "verified": ["R1"], "contract_met": True, "task_complete": True}


class Script:
    """Each role is reminded, is refused, uses its tools, and ends on its last turn."""

    def __init__(self):
        self.turns = Counter()
        self.decisions = iter(DECISIONS)

    def __call__(self, asked):
        if not asked.tools:
            return "41"
        turn = self.turns[asked.role] % BUDGET.turns
        self.turns[asked.role] += 1
        if turn == 0:
            return "Let me think."
        if turn == BUDGET.turns - 1:
            return self._ending(asked.tools)
        steps = [step for step in STEPS if step.name in asked.tools]
        return steps[turn - 1] if turn <= len(steps) else call("no_such_tool")

    def _ending(self, tools):
        if "decide" in tools:
            return call("decide", **next(self.decisions))
        if "report" in tools:
            return call("report", answer="41", **AUDIT)
        cited = (
            {"evidence": ["E2" if "revise_evidence" in tools else "E1"]} if "add_evidence" in tools else {}
        )
        return call("submit", answer="41", **cited)


def measure(name):
    """The id of the cell's terms, from which episode ids are made, and all that the model was sent."""
    [cell] = compose_grid(ConfigSource((f"harness={name}", "backbone=glm_5_3_flash"))).cells
    requests, answer = [], testing._ScriptedClient.call

    async def note_and_answer(client, request):
        messages = [[each.speaker, each.text, each.details] for each in request.messages]
        requests.append([messages, [tool.function for tool in request.tools]])
        return await answer(client, request)

    with patch.object(testing._ScriptedClient, "call", note_and_answer):
        played = testing.play(cell.harness, Script(), documents=DOCUMENTS, budget=BUDGET)
    assert played.answer == "41", f"{name}: {played.reason}"
    if name != "direct":
        sent = "".join(asked.text for asked in played.requests)
        assert all(text[:20] in sent for text in ("Refused: ", loop.REMINDER, loop.LAST_TURN))
    return {"id": digest(cell.terms()), "requests": digest(requests)}


def changed_under_the_same_id(then, now):
    return then["id"] == now["id"] and then["requests"] != now["requests"]


@pytest.mark.parametrize("name", HARNESSES)
def test_requests_change_only_with_the_id(name):
    record = json.loads(RECORD.read_text())
    assert name in record, f"{name} has no record yet. Run: {RENEW}"
    assert not changed_under_the_same_id(record[name], measure(name)), (
        f"{name} sends other requests under the same id. Raise its `version`, or its retriever's. "
        f"Then run: {RENEW}"
    )


def test_a_change_outside_the_hashed_code_is_noticed(monkeypatch):
    before = measure("react")
    assert measure("react") == before
    monkeypatch.setitem(DOCUMENTS, "silver.txt", "Search shows other gold output.\n")
    assert changed_under_the_same_id(before, measure("react"))


def test_a_changed_reminder_changes_the_id(monkeypatch):
    before = measure("react")
    monkeypatch.setattr(loop, "REMINDER", "You called no tool, so call {finish}.")
    assert before.items().isdisjoint(measure("react").items())


if __name__ == "__main__":
    RECORD.write_text(json.dumps({name: measure(name) for name in HARNESSES}, indent=2) + "\n")
