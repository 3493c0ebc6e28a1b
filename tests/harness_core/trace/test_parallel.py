"""A harness whose branches run at once: resuming it, ending it and reading its trace."""

import asyncio
import itertools
import random

import pytest

import harnessgrid
from evaluators.store import Store
from evaluators.traces import read_traces
from harness_core.harnesses.harness import play as play_harness
from harness_core.trace.events import Kind
from harnessgrid import Answer, Arguments, Budget, Ended, Harness, Message, Outcome, Tool, run_tool_loop
from harnessgrid.testing import play
from tests.support.endpoint import call, say, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode
from tests.support.sweeps import write_benchmark


class Roll(Arguments):
    """Roll a die."""


class Crowd(Harness):
    """Three agents of one role start from the same request. A last call sees their answers in order."""

    async def run(self, episode):
        async def perform():
            await asyncio.sleep(random.random() / 100)
            return str(random.random()), {}

        async def roll(_):
            return (await episode.effect("roll", {}, perform))[0]

        tools = [Tool("roll", Roll, roll)]
        agents = (run_tool_loop(episode, [Message("user", "Go.")], tools, str) for _ in range(3))
        reply = await episode.ask_model([Message("user", f"Choose: {await asyncio.gather(*agents)}")])
        return Answer(reply.message.text)


@pytest.fixture
def sampler(endpoint):
    chance, numbers = random.Random(0), itertools.count()

    async def reply(body):
        await asyncio.sleep(chance.random() / 100)
        return call("roll") if body.get("tools") and len(tool_results(body)) < 2 else say(str(next(numbers)))

    endpoint.script = reply
    return endpoint


async def test_from_any_line_only_unrecorded_calls_are_made_again(tmp_path, sampler):
    async def resume():
        with open_episode(tmp_path, backbone_at(sampler), resume=True) as episode:
            return await play_harness(Crowd(), episode)

    answer, path = await resume(), tmp_path / "journal.jsonl"
    lines, calls = path.read_bytes().splitlines(keepends=True), sampler.replies
    assert (await resume(), sampler.replies) == (answer, calls)
    for kept in range(1, len(lines), 2):
        path.write_bytes(b"".join(lines[:kept]))
        recorded = sum(event.kind == Kind.REPLY for event in journal_events(tmp_path))
        sampler.requests.clear()
        await resume()
        assert len(sampler.requests) == calls - recorded


async def test_a_resumed_branch_waits_for_one_that_is_slow_to_start(tmp_path, endpoint):
    delay, slow_is_answered = 0, asyncio.Event()

    class Staggered(Harness):
        async def run(self, episode):
            async def quick():
                if not delay:
                    await slow_is_answered.wait()
                await episode.ask_model([Message("user", "Quick.")])

            async def slow():
                await asyncio.sleep(delay)
                await episode.ask_model([Message("user", "Slow.")])
                slow_is_answered.set()

            await asyncio.gather(quick(), slow())
            return Answer("done")

    endpoint.script = lambda body: say("ok")
    for delay in (0, 0.6):  # noqa: B007 (the harness reads it)
        with open_episode(tmp_path, backbone_at(endpoint), resume=True) as episode:
            await play_harness(Staggered(), episode)
    assert endpoint.replies == 2


def test_each_branch_is_a_conversation_of_its_own_in_the_trace(tmp_path, sampler):
    overrides = [*sampler.overrides, *write_benchmark(tmp_path, 1), "executor=local"]
    [trace] = read_traces(Store(harnessgrid.run(*overrides, Crowd, output_dir=tmp_path / "store").store))
    *branches, last = ([step.message for step in each.steps] for each in trace.conversations)
    assert [message.speaker for message in last] == ["user", "assistant"]
    assert len(branches) == 3
    for _, first, first_result, second, second_result, *rest in branches:
        assert (first_result.call_id, second_result.call_id) == (
            first.tool_calls[0].id,
            second.tool_calls[0].id,
        )
        assert [message.speaker for message in rest] == ["assistant", "user", "assistant"]


class Group(Harness):
    async def run(self, episode):
        async with asyncio.TaskGroup() as group:
            for _ in range(5):
                group.create_task(episode.ask_model([Message("user", "Go.")]))
        return Answer("done")


def test_parallel_calls_share_the_budget_and_an_ending_in_a_task_group_keeps_its_outcome():
    played = play(Group(), lambda asked: "ok", budget=Budget(turns=3))
    assert (played.outcome, len(played.requests)) == ("budget_exhausted", 3)


def test_an_outage_that_the_harness_swallows_is_still_missing_data():
    class Careless(Harness):
        async def run(self, episode):
            calls = (episode.ask_model([Message("user", "Go.")]) for _ in range(2))
            return Answer(str(await asyncio.gather(*calls, return_exceptions=True)))

    assert play(Careless(), ["ok", Ended(Outcome.PROVIDER_ERROR, "down")]).outcome == "provider_error"


def test_a_backbone_made_inside_an_episode_ends_that_episode_alone(tmp_path, endpoint):
    class Improvising(Harness):
        async def run(self, episode):
            other = harnessgrid.OpenAICompatible(model="other", base_url=episode.backbone.base_url)
            await episode.for_role("planner", backbone=other).ask_model([Message("user", "Plan.")])

    endpoint.script = lambda body: say("101")
    overrides = [*endpoint.overrides, *write_benchmark(tmp_path, 1), "executor=local"]
    results = harnessgrid.run(*overrides, harness=["direct", Improvising], output_dir=tmp_path / "store")
    direct, improvising = results.episodes().to_pylist()
    assert (direct["outcome"], improvising["outcome"]) == ("answered", "crashed")
    assert "Make it a field of the harness" in improvising["reason"]
