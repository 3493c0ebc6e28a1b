"""An ablated feature leaves the prompt, the tools and the state display together."""

import json

import pytest

from tests.support.endpoint import call, tool_names
from tests.support.longharness import GIVE_UP, READ_MARCH, play, shipped

CORRECTIONS = {"revise_evidence", "retract_evidence"}
ALL_TOOLS = {"search", "read", "add_evidence", *CORRECTIONS, "update_conclusions", "calculate", "submit"}
CONCLUSION_WORDS = ["conclusion", "judgment", "hypothes", "gap"]
CORRECTION_WORDS = ["revise_evidence", "retract", "correction"]
# Each option's tools, and words that `longharness` sends and it does not.
ABLATIONS = {
    "no_state": (
        {"search", "read", "calculate", "submit"},
        ["evidence", "current state", *CONCLUSION_WORDS, *CORRECTION_WORDS],
    ),
    "no_conclusions": (ALL_TOOLS - {"update_conclusions"}, CONCLUSION_WORDS),
    "append_only": (ALL_TOOLS - CORRECTIONS, CORRECTION_WORDS),
    "no_gap_guidance": (ALL_TOOLS, ["aim each search"]),
    "plain_notes": (ALL_TOOLS - {"update_conclusions"} | {"update_notes"}, CONCLUSION_WORDS),
}


@pytest.mark.parametrize("ablation", ABLATIONS)
async def test_a_feature_leaves_every_part_of_the_request(tmp_path, ablation):
    tools, words = ABLATIONS[ablation]
    whole = (await play(shipped("longharness"), tmp_path, [READ_MARCH, GIVE_UP])).requests[-1]
    ablated = (await play(shipped(f"longharness_{ablation}"), tmp_path, [READ_MARCH, GIVE_UP])).requests[-1]
    assert set(tool_names(whole)) == ALL_TOOLS
    assert set(tool_names(ablated)) == tools
    assert [word for word in words if word in json.dumps(whole).lower()] == words
    assert [word for word in words if word in json.dumps(ablated).lower()] == []
    assert "A hit only locates text" in ablated["messages"][0]["content"]


def test_each_option_makes_episodes_of_its_own():
    options = ["longharness", "longharness_verified", *(f"longharness_{name}" for name in ABLATIONS)]
    identities = {json.dumps(shipped(option).identity() | {"name": ""}) for option in options}
    assert len(identities) == len(options)


async def test_with_no_state_the_answer_cites_sources_that_were_read(tmp_path):
    answer = call("submit", answer="4100", sources=["S1"])
    played = await play(shipped("longharness_no_state"), tmp_path, [answer, READ_MARCH, answer])
    assert played.results[0].startswith("Refused")
    assert played.requests[-1]["messages"][-1]["role"] == "tool"
    assert played.answer.citations == (
        {"source": "S1", "document": "march.txt", "start_line": 1, "end_line": 4},
    )


async def test_plain_notes_are_shown_as_last_written(tmp_path):
    script = [call("update_notes", notes="Look in March"), call("update_notes", notes="See E9"), GIVE_UP]
    played = await play(shipped("longharness_plain_notes"), tmp_path, script)
    assert played.state.endswith("\nEvidence: none\nNotes: See E9")
