"""Every harness against endpoints that enforce the real providers' rules."""

import io
import itertools
import random

import pytest
from PIL import Image as pillow

from harness_core.budget import Budget
from harness_core.harnesses.direct import Direct
from harness_core.harnesses.longharness.verified.harness import VerifiedLongHarness
from harness_core.harnesses.longhorizon.harness import LongHorizon
from harness_core.harnesses.loop import run_tool_loop
from harness_core.harnesses.react import React
from harness_core.messages import Image, Message
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.sandbox import Environment
from harness_core.task import Answer
from harness_core.tools import Arguments, Shown, Tool
from harness_core.tools.submit import Submit, submit
from harness_core.trace.summary import spend
from tests.support import longhorizon
from tests.support.agent_clis import require_clis, shell_call
from tests.support.corpora import corpus_of
from tests.support.desktops import screen_backend
from tests.support.endpoint import call, calls, say
from tests.support.episodes import journal_events, open_episode
from tests.support.longharness import shipped
from tests.support.machine import ROOT, require_program
from tests.support.providers.chat import ChatCompletions
from tests.support.providers.claude import AnthropicMessages, BedrockConverse
from tests.support.providers.gemini import Gemini
from tests.support.providers.responses import OpenAIResponses
from tests.support.providers.strict import KEY_VARIABLE

LOOPS = ["react", *sorted(path.stem for path in (ROOT / "conf" / "harness").glob("longharness*.yaml"))]
TEN_TURNS = Budget(turns=10)
SUBMIT = Tool("submit", Submit, submit)
DONE = call("submit", answer="unknown")


@pytest.fixture(params=[ChatCompletions, AnthropicMessages, OpenAIResponses, Gemini, BedrockConverse])
def provider(request, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "not-a-real-key")
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with request.param() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    text = "".join(f"Row {row} has {1000 + row} units in stock\n" for row in range(1, 1001))
    return corpus_of(tmp_path_factory.mktemp("stock"), {"stock.txt": text})


def reading(start):
    return "read", {"document": "stock.txt", "start_line": start, "end_line": start + 39}


def research(harness):
    """Ten turns that keep changing the state. A harness that lacks one of these tools refuses the call."""
    checked = {"quote": "Row 1 has 1001", "value": 1001} if "verified" in harness.name else {}
    replies = [call("search", query="stock")]
    for number in (1, 2):
        replies += [
            calls(reading(1), reading(100 * number), content="I will read two places."),
            call("add_evidence", source="S1", fact=f"Fact {number}", **checked),
            calls(
                ("update_conclusions", {"gaps": [f"Gap {number}"]}), ("update_notes", {"notes": str(number)})
            ),
            calls(reading(300 * number)),
        ]
    return [*replies, DONE]


async def play(harness, provider, script, folder, *, settings=None, **options):
    provider.script = script
    with open_episode(folder, provider.backbone(**settings or {}), **options) as episode:
        answer = await harness.run(episode)
    assert provider.broken_rules == []
    return answer.text


def thoughts_seen(provider):
    return [prompt.thoughts_seen for prompt in provider.prompts]


@pytest.mark.parametrize("option", LOOPS)
async def test_ten_turns_keep_all_reasoning_and_are_counted_exactly(provider, corpus, tmp_path, option):
    harness = shipped(option)
    assert (
        await play(harness, provider, research(harness), tmp_path, corpus=corpus, budget=TEN_TURNS)
        == "unknown"
    )
    assert thoughts_seen(provider) == list(range(10))
    assert "This is your last turn" in str(provider.requests[-1])
    counted = spend(journal_events(tmp_path))
    assert (counted["input_tokens"], counted["cached_tokens"]) == (
        provider.input_tokens,
        provider.cached_tokens,
    )
    assert counted["output_tokens"] == 200


async def test_longharness_hits_the_cache_as_often_as_react(provider, corpus, tmp_path):
    shares = []
    for harness in map(shipped, ("react", "longharness")):
        provider.input_tokens = provider.cached_tokens = 0
        replies = iter(research(harness))
        await play(harness, provider, lambda _, replies=replies: next(replies), tmp_path, corpus=corpus)
        shares.append(provider.cached_tokens / provider.input_tokens)
    print(type(provider).__name__, shares)
    assert shares[0] > 0.75 and shares[1] == pytest.approx(shares[0], abs=0.05)


async def test_direct_answers(provider, corpus, tmp_path):
    options = {"corpus": corpus, "settings": {"context_window": 8000}}
    assert await play(Direct(name="direct"), provider, [say("1001")], tmp_path, **options) == "1001"


async def test_longhorizon_takes_ten_turns_with_a_reminder(provider, corpus, tmp_path):
    script = [
        longhorizon.execute(requirements=["Give the figure."]),
        *[calls(reading(1)), say("Let me think."), calls(reading(50)), calls(reading(90))],
        call("submit", answer="1001"),
        *[calls(reading(1)), calls(reading(50)), longhorizon.passed("1001"), longhorizon.done(1)],
    ]
    assert await play(LongHorizon(name="longhorizon"), provider, script, tmp_path, corpus=corpus) == "1001"
    assert len(provider.prompts) == 10


async def test_a_rebuilt_context_is_a_new_conversation(provider, corpus, tmp_path):
    harness = VerifiedLongHarness(name="verified", history_tokens=2500)
    assert await play(harness, provider, research(harness), tmp_path, corpus=corpus) == "unknown"
    rebuilds = sum(event.name == "rebuilt" for event in journal_events(tmp_path))
    assert rebuilds > 0 and "Gap 2" in str(provider.prompts[-1].blocks)
    if not isinstance(provider, Gemini):  # It wants its signatures back in any case.
        assert thoughts_seen(provider).count(0) == 1 + rebuilds


async def test_a_desktop_episode_goes_on_through_dropped_screenshots(provider, tmp_path):
    provider.script = [*[call("computer", action="screenshot")] * 9, DONE]
    with open_episode(tmp_path, provider.backbone(most_images=3), budget=TEN_TURNS) as episode:
        async with screen_backend().open(Environment(desktop=True)) as episode.sandbox:
            episode.sandbox.desktop.settle_seconds = 0
            assert (await React(name="react").run(episode)).text == "unknown"
    assert "no longer shown" in str(provider.requests[-1])
    # The chat endpoint refuses the first picture once, which teaches us its order of roles.
    assert len(provider.broken_rules) == isinstance(provider, ChatCompletions)


@pytest.mark.parametrize("option", ["codex", "claude_code"])
async def test_an_agent_cli_takes_ten_turns_with_all_its_reasoning(provider, corpus, tmp_path, option):
    def model(prompt):
        turn = len(provider.prompts)
        return calls(shell_call(prompt.tool_names, f"echo {turn}")) if turn < 10 else DONE

    require_clis()
    require_program("bwrap")
    harness, provider.script = shipped(option), model
    with open_episode(
        tmp_path, provider.backbone(context_window=128_000), corpus=corpus, budget=TEN_TURNS
    ) as episode:
        async with Bubblewrap(name="bubblewrap").open(
            Environment(), harness.mounts(episode)
        ) as episode.sandbox:
            assert (await harness.run(episode)).text == "unknown"
    assert provider.broken_rules == [] and thoughts_seen(provider) == list(range(10))


class Look(Arguments):
    """Look at the screen."""


@pytest.mark.parametrize("provider", [ChatCompletions], indirect=True)
async def test_heavy_screenshots_stay_within_the_size_of_a_request(provider, tmp_path):
    noise = pillow.frombytes("RGB", (1000, 700), random.Random(0).randbytes(2_100_000))
    noise.save(encoded := io.BytesIO(), "PNG")

    async def look(_):
        return Shown("The screen.", (Image(encoded.getvalue()),))

    provider.script = [*[call("look")] * 12, DONE]
    with open_episode(tmp_path, provider.backbone()) as episode:
        await run_tool_loop(episode, [Message("user", "Look.")], [Tool("look", Look, look), SUBMIT], Answer)
    assert 4 < max(str(body).count("data:image/jpeg") for body in provider.requests) < 12


async def test_a_harness_that_edits_its_own_history_is_not_refused(provider, tmp_path):
    provider.script = [*[call("look")] * 3, DONE, DONE]
    history, turns = [Message("system", "Work."), Message("user", "Look.")], itertools.count()
    with open_episode(tmp_path, provider.backbone()) as episode:

        async def ask(history, tools):
            return await episode.ask_model(
                [Message("system", f"Part {next(turns) // 2}."), *history[1:]], tools
            )

        await run_tool_loop(episode, history, [SUBMIT], Answer, ask=ask)
        history.append(Message("user", "Check it."))
        assert await run_tool_loop(episode, history, [SUBMIT], Answer, ask=ask) == Answer("unknown")
    if isinstance(provider, AnthropicMessages | BedrockConverse):
        assert thoughts_seen(provider) == [0, 1, 0, 1, 0]


async def test_a_users_message_after_a_result_costs_neither_reasoning_nor_the_cache(provider, tmp_path):
    provider.script = [*[call("look")] * 3, DONE]
    with open_episode(tmp_path, provider.backbone()) as episode:

        async def ask(history, tools):
            if history[-1].speaker == "tool":
                history.append(Message("user", f"{episode.turns_left} turns are left."))
            return await episode.ask_model(history, tools)

        await run_tool_loop(episode, [Message("user", "Look.")], [SUBMIT], Answer, ask=ask)
    assert provider.broken_rules == [] and thoughts_seen(provider) == [0, 1, 2, 3]
    assert str(provider.requests[-1]).count("turns are left") == 3
    assert provider.cached_tokens > provider.input_tokens / 2
