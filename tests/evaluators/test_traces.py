import contextlib

from evaluators.traces import read_trace, read_traces
from harness_core.harnesses.longharness.harness import LongHarness
from harness_core.messages import Message
from harness_core.outcomes import Ended
from tests.support.endpoint import Error, call, calls, say, tool_names
from tests.support.episodes import backbone_at, open_episode
from tests.support.longharness import GIVE_UP, READ_MARCH, REVISED_FIGURE, play, store_of

HARNESS = LongHarness(name="longharness")
TOO_LONG = Error(400, "This model's maximum context length is 8192 tokens.")


def outline(conversation):
    return [(step.turn, step.message.speaker, step.message.text) for step in conversation.steps]


async def test_a_conversation_is_what_the_endpoint_received(tmp_path):
    script = [TOO_LONG, READ_MARCH, TOO_LONG, *REVISED_FIGURE]
    played = await play(HARNESS, tmp_path, script, backbone_settings={"context_window": 8192})
    (conversation,) = read_trace(store_of(tmp_path, "one"), "one").conversations
    *lasting, last_reply = [step.message for step in conversation.steps]
    history = played.requests[-1]["messages"]
    assert [(message.speaker, message.text) for message in lasting] == [
        (message["role"], message.get("content") or "") for message in history
    ]
    assert last_reply.tool_calls[0].name == "submit"
    assert [tool["name"] for tool in conversation.tools] == tool_names(played.requests[-1])


async def test_results_that_no_request_carried_are_kept(tmp_path):
    await play(HARNESS, tmp_path, [calls(("calculate", {"code": "6 * 7"}), ("submit", {"answer": "42"}))])
    (conversation,) = read_trace(store_of(tmp_path, "one"), "one").conversations
    assert outline(conversation)[-1] == (1, "tool", "42")


async def test_each_fresh_context_is_a_conversation_and_a_rewritten_one_goes_on(tmp_path, endpoint):
    endpoint.script = [say("Plan"), say("Work"), say("More"), say("Plan"), TOO_LONG]
    task, go_on, summary = Message("user", "Task"), Message("user", "Go on"), Message("user", "Summary")
    with open_episode(tmp_path, backbone_at(endpoint)) as episode, contextlib.suppress(Ended):
        await episode.for_role("manager").ask_model([task])
        executor = episode.for_role("executor")
        work = await executor.ask_model([task])
        await executor.ask_model([summary, work.message, go_on])
        await episode.for_role("manager").ask_model([task])
        await episode.for_role("auditor").ask_model([task])
    conversations = read_trace(store_of(tmp_path, "one"), "one").conversations
    assert [each.role for each in conversations] == ["manager", "executor", "manager", "auditor"]
    assert [text for _, _, text in outline(conversations[1])] == ["Task", "Work", "Summary", "Go on", "More"]
    assert outline(conversations[2]) == [(3, "user", "Task"), (4, "assistant", "Plan")]
    assert outline(conversations[3]) == [(4, "user", "Task")]


async def test_the_evidence_life_cycle(tmp_path):
    await play(HARNESS, tmp_path, REVISED_FIGURE)
    old, new = read_trace(store_of(tmp_path, "one"), "one").evidence
    assert [(each.turn, each.what) for each in old.happenings] == [
        (1, "read"), (2, "admitted"), (3, "cited"), (5, "revised"),
    ]  # fmt: skip
    assert [each.detail for each in new.happenings] == [
        "S2: april.txt, lines 1-3", "in place of E1", "answer: 4400",
    ]  # fmt: skip


async def test_another_harness_may_use_the_same_names_for_its_notes(tmp_path, endpoint):
    with open_episode(tmp_path, backbone_at(endpoint)) as episode:
        for name in ("read", "admitted", "revised", "retracted", "cited", "stale"):
            episode.note(name, evidence="mine", fact=1, source="here")
    trace = read_trace(store_of(tmp_path, "one"), "one")
    assert (len(trace.notes), trace.evidence) == (6, [])


async def test_many_episodes_and_their_last_attempts(tmp_path):
    await play(HARNESS, tmp_path, [READ_MARCH])
    await play(HARNESS, tmp_path, [call("search", query="defense"), GIVE_UP])
    store = store_of(tmp_path, "a", "b", "c")
    traces = list(read_traces(store, ["c", "a", "absent"]))
    assert sorted(trace.episode_id for trace in traces) == ["a", "c"]
    assert not traces[0].notes and len(traces[0].all_events) > len(traces[0].events)
    assert len(list(read_traces(store))) == 3
    assert read_trace(store, "absent").conversations == []
