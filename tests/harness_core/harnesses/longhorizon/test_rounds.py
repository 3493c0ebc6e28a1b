"""On a corpus, where the real journal, model layer and tools run without a sandbox."""

import asyncio
import json

import pytest

from harness_core.budget import Budget
from harness_core.harnesses import corpus_tools, react
from harness_core.harnesses.direct import Direct
from harness_core.harnesses.longharness.harness import LongHarness
from harness_core.harnesses.longhorizon.harness import LongHorizon
from harness_core.outcomes import Outcome
from harness_core.trace.summary import episode_row
from tests.support.endpoint import Error, call, say, tool_names, tool_results
from tests.support.episodes import backbone_at, journal_events
from tests.support.longharness import READ_APRIL, READ_MARCH, REVISED_FIGURE, corpus_of, play
from tests.support.longhorizon import done, execute, failed, notes, passed

START = execute(requirements=["Give January's latest figure."])
CLAIM = call("submit", answer="EXECUTOR-CLAIM")
BLOCKED = call("decide", decision="blocked", message="No way.")
STALE_THEN_RIGHT = [
    *[
        START,
        READ_MARCH,
        call("submit", answer="4100 EXECUTOR-CLAIM"),
        READ_APRIL,
        failed("April revises it."),
    ],
    *[
        execute("Use April.", audits=[1]),
        READ_APRIL,
        call("submit", answer="4400"),
        READ_APRIL,
        passed("4400"),
    ],
    done(2),
]


def longhorizon(**settings):
    return LongHorizon(name="longhorizon", **settings)


def requests_of(played, tool):
    return [body for body in played.requests if tool in tool_names(body)]


def with_a_slow_reply(script, slow_index, seconds):
    replies = iter(enumerate(script))

    async def reply(_):
        index, message = next(replies)
        await asyncio.sleep(seconds if index == slow_index else 0)
        return message

    return reply


async def test_the_auditor_rereads_the_sources_and_a_stale_figure_is_repaired(tmp_path):
    played = await play(longhorizon(), tmp_path, STALE_THEN_RIGHT)
    assert played.answer.text == "4400"
    audits = notes(tmp_path, "audit")
    assert [(each["round"], each["task_complete"]) for each in audits] == [(1, False), (2, True)]
    assert notes(tmp_path, "state")[-1]["records"][0]["status"] == "completed"
    roles = episode_row(journal_events(tmp_path))["roles"]
    assert {each["role"]: each["turns"] for each in roles} == {"manager": 3, "executor": 4, "auditor": 4}


async def test_each_role_sees_only_its_share(tmp_path):
    played = await play(longhorizon(), tmp_path, STALE_THEN_RIGHT)
    manager, executor, auditor = (requests_of(played, tool) for tool in ("decide", "submit", "report"))
    assert {tuple(tool_names(body)) for body in manager} == {("decide",)}
    assert "EXECUTOR-CLAIM" not in json.dumps(manager + executor)
    assert "EXECUTOR-CLAIM" in json.dumps(auditor[0])
    assert "3,900" not in json.dumps(manager + auditor + executor[2:])  # Only the first executor read it.
    assert "April revises it." in json.dumps(executor[2])


async def test_an_executor_gets_no_audit_that_its_contract_does_not_cite(tmp_path):
    script = [START, CLAIM, failed("UNCITED"), execute(), CLAIM, passed("4400"), done(2)]
    played = await play(longhorizon(), tmp_path, script)
    assert "UNCITED" not in json.dumps(requests_of(played, "submit"))


async def test_work_that_passes_in_the_last_round_is_done(tmp_path):
    played = await play(longhorizon(rounds=1), tmp_path, [START, CLAIM, passed("4400")])
    assert played.answer.text == "4400"


async def test_work_that_fails_in_the_last_round_is_no_answer(tmp_path):
    played = await play(longhorizon(rounds=1), tmp_path, [START, CLAIM, failed()])
    assert played.outcome == Outcome.BUDGET_EXHAUSTED


async def test_an_audit_from_before_a_timed_out_executor_cannot_close_the_task(tmp_path):
    silent_auditor = [say("Fine."), say("Fine.")]
    script = [START, CLAIM, passed("4400"), execute(), CLAIM, *silent_auditor, done(1), BLOCKED]
    harness = longhorizon(executor={"budget": {"seconds": 3}})
    played = await play(harness, tmp_path, with_a_slow_reply(script, 4, seconds=3.5))
    assert "limit of 3 seconds" in notes(tmp_path, "claim")[1]["failure"]
    assert "it stopped because its limit" in json.dumps(played.requests[5])
    assert "needs a valid audit since the executor last worked" in played.results[0]
    assert played.outcome == Outcome.NO_ANSWER


async def test_a_long_report_reaches_the_manager_whole_and_a_longer_one_is_sent_back(tmp_path):
    findings = f"{'a' * 2900} THE-BLOCKER {'z' * 2900}"
    played = await play(
        longhorizon(), tmp_path, [START, CLAIM, failed(findings * 2), failed(findings), BLOCKED]
    )
    assert "at most 6000 characters" in tool_results(played.requests[3])[0]
    assert findings in played.state


async def test_a_malformed_decision_is_mended_within_its_round(tmp_path):
    script = [say("Next: `cli`"), call("decide", decision="cli"), START, CLAIM, passed("4400")]
    assert (await play(longhorizon(rounds=1), tmp_path, script)).answer.text == "4400"


async def test_rounds_without_progress_end_the_episode(tmp_path):
    same_success = failed(contract_met=True, refuted=[])
    played = await play(longhorizon(patience=2), tmp_path, [START, CLAIM, same_success] * 9)
    assert played.outcome == Outcome.NO_ANSWER
    assert len(notes(tmp_path, "audit")) == 3


async def test_a_manager_that_never_decides_ends_the_episode(tmp_path):
    played = await play(longhorizon(), tmp_path, lambda _: say("Hmm."))
    assert (played.outcome, len(played.requests)) == (Outcome.NO_ANSWER, 6)


async def test_the_token_limit_covers_all_roles(tmp_path):
    usage = {"usage": {"prompt_tokens": 90, "completion_tokens": 10}}
    script = [reply | usage for reply in [START, CLAIM, failed()] * 3]
    played = await play(longhorizon(), tmp_path, script, budget=Budget(total_tokens=400))
    assert (played.outcome, len(played.requests)) == (Outcome.BUDGET_EXHAUSTED, 4)


async def test_the_managers_context_stops_growing_and_old_audits_can_be_read(tmp_path):
    rounds = [[START, CLAIM, failed(f"FINDING-{number} {'x' * 3000}")] for number in range(1, 31)]
    script = [*(reply for each in rounds for reply in each), call("read_audit", audit=1), BLOCKED]
    played = await play(longhorizon(rounds=40, patience=None), tmp_path, script)
    briefs = [body["messages"][1]["content"] for body in requests_of(played, "decide")]
    assert len(briefs[-1]) < len(briefs[23]) + 50 < 10_000
    assert "FINDING-1 " not in briefs[-1]
    assert "FINDING-1 " in played.results[0]


@pytest.mark.parametrize("failing_turn", [0, 1, 2])
async def test_a_provider_error_in_any_role_is_missing_data(tmp_path, failing_turn):
    script = [START, CLAIM, passed("4400")][:failing_turn] + [Error(401)] * 9
    played = await play(longhorizon(), tmp_path, script)
    assert (played.outcome, len(played.requests)) == (Outcome.PROVIDER_ERROR, failing_turn + 1)


async def test_a_question_goes_to_the_user_and_all_roles_learn_the_answer(tmp_path):
    async def ask_user(question):
        return f"The calendar year, since you ask '{question}'"

    script = [call("decide", decision="ask", message="Which year?"), START, CLAIM, passed("4400"), done(2)]
    played = await play(longhorizon(), tmp_path, script, ask_user=ask_user)
    assert all(
        "calendar year, since you ask 'Which year?'" in json.dumps(body) for body in played.requests[1:]
    )
    assert played.answer.text == "4400"


async def test_without_a_user_a_question_costs_no_round(tmp_path):
    script = [call("decide", decision="ask", message="Which year?"), START, CLAIM, passed("4400")]
    played = await play(longhorizon(rounds=1), tmp_path, script)
    offered = played.requests[0]["tools"][0]["function"]["parameters"]["properties"]["decision"]["enum"]
    assert offered == ["execute", "done", "blocked"]
    assert "Nobody will answer" in tool_results(played.requests[1])[0]
    assert played.answer.text == "4400"


async def test_longharness_can_be_the_executor_and_keeps_its_citations(tmp_path):
    harness = longhorizon(executor={"agent": LongHarness(name="longharness")})
    played = await play(harness, tmp_path, [START, *REVISED_FIGURE, passed("4400"), done(1)])
    assert played.answer.citations[0]["document"] == "april.txt"
    assert "January defense was 4,400" in json.dumps(requests_of(played, "report"))


async def test_direct_can_be_the_executor(tmp_path):
    harness = longhorizon(executor={"agent": Direct(name="direct")})
    script = [START, say("4400"), passed("4400"), done(1)]
    played = await play(harness, tmp_path, script, backbone_settings={"context_window": 32_000})
    assert "4,400" in json.dumps(played.requests[1])
    assert played.answer.text == "4400"


async def test_a_role_has_its_own_backbone_and_budget(tmp_path, endpoint):
    endpoint.script = [call("search", query="defense"), passed("4400")]
    critic = backbone_at(endpoint, name="critic")
    harness = longhorizon(auditor={"backbone": critic, "budget": {"searches": 0}})
    script = [START, call("search", query="defense"), CLAIM, done(1)]
    played = await play(harness, tmp_path, script, others=[critic])
    assert played.answer.text == "4400"
    assert "april.txt" in tool_results(played.requests[2])[0]
    assert "All 0 searches are used" in tool_results(endpoint.requests[1])[0]


@pytest.mark.parametrize("stopped_at", [1, 4, 5, 8, 10])
async def test_a_resumed_episode_pays_for_no_call_twice(tmp_path, stopped_at):
    corpus = corpus_of(tmp_path)
    await play(longhorizon(), tmp_path, STALE_THEN_RIGHT[:stopped_at], corpus=corpus)
    played = await play(longhorizon(), tmp_path, STALE_THEN_RIGHT[stopped_at:], corpus=corpus, resume=True)
    assert (played.answer.text, len(played.requests)) == ("4400", len(STALE_THEN_RIGHT) - stopped_at)
    assert len(notes(tmp_path, "audit")) == 2


async def slow_tool(*_):
    await asyncio.sleep(60)


async def test_a_replay_times_out_where_the_first_run_did(tmp_path, monkeypatch):
    harness, corpus = longhorizon(executor={"budget": {"seconds": 3}}), corpus_of(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(react, "submit", slow_tool)
        await play(harness, tmp_path, [START, CLAIM, failed()], corpus=corpus)
    played = await play(harness, tmp_path, [BLOCKED], corpus=corpus, resume=True)
    assert "The executor stopped early" in played.state
    assert len(played.requests) == 1


async def test_a_replay_times_out_in_an_effect_that_was_never_recorded(tmp_path, monkeypatch):
    harness, corpus = longhorizon(executor={"budget": {"seconds": 3}}), corpus_of(tmp_path)
    with monkeypatch.context() as patch:
        # The real calculator would stop slow code by itself, before the executor's time is up.
        patch.setattr(corpus_tools, "run_python", slow_tool)
        await play(harness, tmp_path, [START, call("calculate", code="1"), failed()], corpus=corpus)
    played = await play(harness, tmp_path, [BLOCKED], corpus=corpus, resume=True)
    assert "The executor stopped early" in played.state
    assert len(played.requests) == 1


TYPO = execute(requirements=["Give January's latest figure.", "Give it in pesos."])
DOUBT = call(
    "report", findings="No pesos.", verified=["R1"], not_asked=["R2"], contract_met=True, task_complete=True,
    answer="4400",
)  # fmt: skip
AMEND = [{"record": "R2", "text": "Give it in dollars."}]
R1_DONE = [{"record": "R1", "status": "completed", "audit": 1}]


async def test_a_requirement_that_the_task_does_not_ask_for_can_be_dropped_after_an_audit(tmp_path):
    early = [execute(drop=["R2"]), execute(amend=AMEND), execute()]
    drop = call("decide", decision="done", update=[{**R1_DONE[0], "audit": 2}], drop=["R2"])
    played = await play(longhorizon(), tmp_path, [TYPO, CLAIM, failed(), *early, CLAIM, DOUBT, done(2), drop])
    assert played.answer.text == "4400"
    refusals = tool_results(played.requests[5])
    assert "cannot be dropped unless" in refusals[0] and "cannot be amended unless" in refusals[1]
    assert "does not ask for R2" in played.results[0]


async def test_an_amended_requirement_needs_an_audit_of_its_own(tmp_path):
    hasty = call("decide", decision="done", update=R1_DONE, amend=AMEND)
    sly = call("decide", decision="done", update=R1_DONE, amend=AMEND, drop=["R2"])
    played = await play(
        longhorizon(),
        tmp_path,
        [TYPO, CLAIM, DOUBT, hasty, sly, execute(amend=AMEND), CLAIM, failed(), BLOCKED],
    )
    refusals = tool_results(played.requests[5])
    assert "these are not: R2" in refusals[0] and "cannot be dropped" in refusals[1]
    assert "R2 (pending): Give it in dollars." in played.state


async def test_a_mistyped_requirement_does_not_cost_the_last_round(tmp_path):
    played = await play(longhorizon(rounds=1), tmp_path, [TYPO, CLAIM, DOUBT])
    assert played.answer.text == "4400"
