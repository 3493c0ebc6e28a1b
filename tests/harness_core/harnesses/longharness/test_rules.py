"""The paper's seven rules."""

import itertools

import pytest

from harness_core.budget import Budget
from harness_core.harnesses.longharness.harness import LongHarness
from harness_core.outcomes import Outcome
from tests.support.endpoint import Error, call, calls, say
from tests.support.longharness import GIVE_UP, READ_APRIL, READ_MARCH, corpus_of, play

HARNESS = LongHarness(name="longharness")
ADMIT = call("add_evidence", source="S1", fact="January defense was 4,100")
REVISION = ("revise_evidence", {"evidence": "E1", "source": "S2", "fact": "January defense was 4,400"})
RETRACTION = ("retract_evidence", {"evidence": "E1"})
TOO_LONG = Error(400, "This model's maximum context length is 8192 tokens.")


def citing(evidence):
    claims = [{"claim": "The figure is known", "evidence": [evidence]}]
    return {
        "judgment": ("update_conclusions", {"judgments": claims}),
        "hypothesis": ("update_conclusions", {"hypotheses": claims}),
        "calculation": ("calculate", {"code": "1 + 1", "evidence": [evidence]}),
        "answer": ("submit", {"answer": "4100", "evidence": [evidence]}),
    }


@pytest.mark.parametrize("ids", [["E1"], [" e1", "E1"], "E1, E1", '["E1"]'])
async def test_the_answer_cites_its_evidence_and_sources(tmp_path, ids):
    played = await play(HARNESS, tmp_path, [READ_MARCH, ADMIT, call("submit", answer=4100, evidence=ids)])
    assert played.answer.text == "4100"
    place = {"source": "S1", "document": "march.txt", "start_line": 1, "end_line": 4}
    assert played.answer.citations == ({"evidence": "E1", "fact": "January defense was 4,100", **place},)


async def test_rule_1_a_search_hit_is_no_source(tmp_path):
    by_name = call("add_evidence", source="march.txt", fact="January defense was 4,100")
    script = [call("search", query="January defense"), ADMIT, READ_MARCH, by_name, ADMIT, GIVE_UP]
    hit, unread, read, unnamed, admitted = (await play(HARNESS, tmp_path, script)).results
    assert "march.txt" in hit
    assert unread.startswith("Refused") and "Call read" in unread
    assert read.startswith("Source S1")
    assert unnamed.startswith("Refused: 'march.txt'") and "S1 (march.txt, lines 1-4)" in unnamed
    assert admitted == "Admitted as E1."


async def test_rule_1_a_revision_needs_a_source_too(tmp_path):
    script = [READ_MARCH, ADMIT, calls(REVISION), calls(citing("E1")["answer"])]
    played = await play(HARNESS, tmp_path, script)
    assert played.results[-1].startswith("Refused")
    assert played.answer.text == "4100"


@pytest.mark.parametrize("use", citing("E1"))
async def test_rule_2_evidence_whose_admission_failed_cannot_be_cited(tmp_path, use):
    failing = ("add_evidence", {"source": "S9", "fact": "January defense was 4,100"})
    played = await play(HARNESS, tmp_path, [READ_MARCH, calls(failing, citing("E1")[use]), GIVE_UP])
    assert played.results[-1].startswith("Refused: 'E1' is not admitted")
    assert not played.notes("cited")


@pytest.mark.parametrize("use", citing("E1"))
@pytest.mark.parametrize(("correction", "advice"), [(REVISION, "Use E2"), (RETRACTION, "Leave E1 out")])
async def test_rule_3_corrected_evidence_backs_nothing(tmp_path, correction, advice, use):
    script = [READ_MARCH, ADMIT, READ_APRIL, calls(correction), calls(citing("E1")[use]), GIVE_UP]
    played = await play(HARNESS, tmp_path, script)
    assert played.results[-1].startswith("Refused") and advice in played.results[-1]
    assert not played.notes("cited")


async def test_rule_3_old_records_stay_in_the_log(tmp_path):
    script = [READ_MARCH, ADMIT, READ_APRIL, calls(REVISION), call("retract_evidence", evidence="E2"), ADMIT]
    played = await play(HARNESS, tmp_path, [*script, GIVE_UP])
    assert "- E1: superseded by E2\n- E2: retracted\n- E3: January defense was 4,100" in played.state


@pytest.mark.parametrize("correction", [REVISION, RETRACTION])
async def test_rule_4_conclusions_change_in_a_later_turn(tmp_path, correction):
    update = ("update_conclusions", {"gaps": ["February"]})
    script = [READ_MARCH, ADMIT, READ_APRIL, calls(correction, update), calls(update), GIVE_UP]
    played = await play(HARNESS, tmp_path, script)
    assert played.results[-2].startswith("Refused") and "next turn" in played.results[-2]
    assert "Gaps: none" in played.requests[-2]["messages"][-1]["content"]
    assert "Gaps:\n- February" in played.state


async def test_rule_5_the_controller_checks_no_content(tmp_path):
    script = [
        READ_MARCH,
        call("add_evidence", source="S1", fact="January defense was 9,999"),
        calls(citing("E1")["judgment"]),
        READ_APRIL,
        calls(REVISION),
        call("calculate", code="9999 * 2", evidence=["E2"]),
        call("submit", answer="7", evidence=["E2"]),
    ]
    played = await play(HARNESS, tmp_path, script)
    assert played.results[1] == "Admitted as E1."
    assert "Judgments:\n- The figure is known [E1]\n" in played.state
    assert played.results[-1] == "19998"
    assert played.answer.text == "7"


async def test_rule_6_the_history_only_grows_and_shows_the_state_when_it_changes(tmp_path):
    played = await play(HARNESS, tmp_path, [READ_MARCH, ADMIT, *[READ_APRIL] * 27, GIVE_UP])
    requests = [body["messages"] for body in played.requests]
    assert all(after[:-2] == before for before, after in itertools.pairwise(requests))
    assert [message["role"] for message in requests[-1]] == ["system", "user", *["assistant", "tool"] * 29]
    shown = ["Your current state" in result["content"] for result in requests[-1][3::2]]
    assert shown == [True, True] + [False] * 27
    assert "E1: January defense was 4,100" in played.state


async def test_rule_6_a_request_that_is_too_long_is_tried_once_more(tmp_path):
    played = await play(HARNESS, tmp_path, [READ_MARCH, TOO_LONG, READ_APRIL, TOO_LONG, TOO_LONG, GIVE_UP])
    assert played.outcome == Outcome.CONTEXT_OVERFLOW
    assert len(played.requests) == 5
    assert played.requests[1] == played.requests[2]
    assert played.requests[3] == played.requests[4]


async def test_rule_7_turns_end_the_episode(tmp_path):
    played = await play(HARNESS, tmp_path, [READ_MARCH] * 4, budget=Budget(turns=3))
    assert (played.outcome, len(played.requests)) == (Outcome.BUDGET_EXHAUSTED, 3)


async def test_rule_7_spent_searches_and_reads_refuse_the_tool(tmp_path):
    corpus = corpus_of(tmp_path, {"long.txt": "".join(f"Row {row} of the outlays\n" for row in range(500))})
    script = [*[call("search", query="outlays")] * 2, *[call("read", document="long.txt")] * 8, GIVE_UP]
    budget = Budget(searches=1, read_tokens=600, tokens_per_read=300)
    played = await play(HARNESS, tmp_path, script, corpus=corpus, budget=budget)
    assert [result.startswith("Refused") for result in played.results[:3]] == [False, True, False]
    assert played.notes("read")[0]["end_line"] < 100
    assert played.results[-1].startswith("Refused")
    assert played.outcome == Outcome.ANSWERED


async def test_a_refused_update_changes_nothing(tmp_path):
    refused = call("update_conclusions", gaps=["March"], hypotheses=[{"claim": "Up", "evidence": ["E9"]}])
    played = await play(HARNESS, tmp_path, [call("update_conclusions", gaps=["January"]), refused, GIVE_UP])
    assert "Hypotheses: none\nGaps:\n- January" in played.state


async def test_no_two_user_messages_follow_each_other(tmp_path):
    played = await play(HARNESS, tmp_path, [say("Hm."), READ_MARCH, GIVE_UP], budget=Budget(turns=3))
    for body in played.requests:
        assert ("user", "user") not in itertools.pairwise(message["role"] for message in body["messages"])
    *_, reminder, _, result = played.requests[-1]["messages"]
    assert "called no tool" in reminder["content"] and "Your current state" in reminder["content"]
    assert result["role"] == "tool" and "last turn" in result["content"]


async def test_a_resumed_episode_pays_for_no_call_again(tmp_path):
    missing = call("read", document="may.txt")
    start = [
        READ_MARCH,
        ADMIT,
        missing,
        TOO_LONG,
        READ_APRIL,
        calls(REVISION),
        calls(citing("E2")["calculation"]),
    ]
    stopped = await play(HARNESS, tmp_path, start)
    resumed = await play(HARNESS, tmp_path, [call("submit", answer="4400", evidence=["E2"])], resume=True)
    assert stopped.outcome == Outcome.PROVIDER_ERROR
    assert resumed.requests == stopped.requests[-1:]
    assert resumed.answer.citations[0]["document"] == "april.txt"
    assert len(resumed.notes("revised")) == 1
