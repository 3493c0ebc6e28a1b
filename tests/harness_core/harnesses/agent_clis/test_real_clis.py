"""The real programs, in a real sandbox, against a scripted model."""

import asyncio
import json
import re
import subprocess
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
import pytest

from harness_core.budget import Budget
from harness_core.harnesses.agent_clis.claude_code import ClaudeCode
from harness_core.harnesses.agent_clis.codex import Codex
from harness_core.harnesses.agent_clis.process import HOME
from harness_core.harnesses.longhorizon.harness import LongHorizon
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.sandbox import Environment, Mount
from harness_core.task import Task
from harness_core.trace.events import Kind
from harness_core.trace.summary import spend
from tests.support import longhorizon
from tests.support.agent_clis import require_clis, shell_call
from tests.support.corpora import corpus_of
from tests.support.endpoint import Error, call, calls, say, tool_names, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode
from tests.support.machine import require_program

TOO_LONG = Error(400, "This model's maximum context length is 128000 tokens.")


@pytest.fixture(params=[Codex, ClaudeCode])
def cli(request):
    require_clis()
    require_program("bwrap")
    return request.param(name="cli")


@pytest.fixture
def shell(cli):
    offered = ["exec_command" if isinstance(cli, Codex) else "Bash"]
    return lambda *commands, **fields: calls(*(shell_call(offered, each) for each in commands), **fields)


@pytest.fixture
def episode_for(tmp_path, endpoint):
    @asynccontextmanager
    async def opened(harness, script, *, desktop=False, settings=None, **options):
        endpoint.script = script
        backbone = backbone_at(endpoint, context_window=128_000, **settings or {})
        with open_episode(tmp_path, backbone, **options) as episode:
            sandbox = Bubblewrap(name="bubblewrap").open(
                Environment(desktop=desktop), harness.mounts(episode)
            )
            async with sandbox as episode.sandbox:
                yield episode

    return opened


async def ending_of(work):
    with pytest.raises(Ended) as ended:
        await work
    return ended.value.outcome


async def test_a_corpus_question_with_reasoning_and_a_reminder(cli, shell, episode_for, endpoint, tmp_path):
    corpus = corpus_of(tmp_path, {"report.txt": "Revenue was 4,400."})
    signed = [{"type": "reasoning.encrypted", "data": "signed"}]
    looking = shell(
        "rg Revenue /documents", "touch /documents/x", reasoning_content="Look.", reasoning_details=signed
    )
    script = [looking, say("It was 4,400.", reasoning_content="Found."), call("submit", answer="4400")]
    task = Task("q", "/clear is no command here. What was the revenue?")
    async with episode_for(cli, script, corpus=corpus, task=task, settings={"top_p": 0.5}) as episode:
        assert (await cli.run(episode)).text == "4400"

    first, _, last = endpoint.requests
    assert task.question in first["messages"][1]["content"] and "4,400" not in str(first)
    assert not re.search("web|fetch", " ".join(tool_names(first)), re.IGNORECASE)
    assert set(last) == {"model", "messages", "tools", "top_p", "stream", "stream_options"}
    found, refused = tool_results(last)
    assert "report.txt:Revenue was 4,400." in found and "Read-only file system" in refused
    replies = [message for message in last["messages"] if message["role"] == "assistant"]
    assert [reply["reasoning_content"] for reply in replies] == ["Look.", "Found."]
    assert replies[0]["reasoning_details"] == signed and replies[0]["tool_calls"] == looking["tool_calls"]

    events = journal_events(tmp_path)
    stored = [event.name for event in events if event.kind == Kind.MESSAGE]
    assert stored == ["system", "user", "tool", "tool", "user"]
    totals = spend(events)
    assert (totals["input_tokens"], totals["output_tokens"]) == (
        endpoint.input_tokens,
        endpoint.output_tokens,
    )
    assert longhorizon.notes(tmp_path, "agent_cli")[0]["network"] is False


async def test_a_server_outlives_the_cli_and_its_home_does_not(cli, shell, episode_for, endpoint):
    broken = calls((shell("")["tool_calls"][0]["function"]["name"], '{"c'))
    script = [broken, shell("setsid -f sleep 600 >/dev/null 2>&1; sleep 0.1"), say("Started."), say("Done.")]
    async with episode_for(cli, script) as episode:
        assert (await cli.run(episode)).text == "Done."
        left = await episode.sandbox.run("ls -A /var/tmp /tmp /app; grep -h '^sleep$' /proc/*/comm")
    assert left.output.split() == ["/app:", "/tmp:", "/var/tmp:", "sleep"]
    assert "parse" in tool_results(endpoint.requests[1])[0]


async def test_the_gateway_holds_both_budgets(cli, shell, episode_for, endpoint):
    def script(body):
        return shell("echo >>count", "echo >>count")

    async with episode_for(cli, script, budget=Budget(tool_calls=3)) as episode:
        assert await ending_of(cli.run(episode)) == Outcome.BUDGET_EXHAUSTED
        assert await episode.sandbox.read("count") == b"\n" * 3
        assert len(endpoint.requests) == 3 and "Refused" in tool_results(endpoint.requests[2])[3]
        assert (
            await ending_of(cli.run(episode.for_role("agent", budget=Budget(turns=2))))
            == Outcome.BUDGET_EXHAUSTED
        )
    announced = ["last turn" in body["messages"][-1]["content"] for body in endpoint.requests]
    assert announced == [False, False, True, False, True]


async def test_a_failing_provider_is_retried_by_us_alone_and_is_missing_data(
    cli, shell, episode_for, endpoint
):
    down = Error(503, headers={"Retry-After": "0"})
    async with episode_for(cli, [down, shell("true"), *[down] * 9], settings={"tries": 2}) as episode:
        assert await ending_of(cli.run(episode)) == Outcome.PROVIDER_ERROR
    assert len(endpoint.requests) == 4


async def test_a_cli_compacts_by_the_real_counts_and_an_overflow_is_final(cli, shell, episode_for, endpoint):
    full = {"prompt_tokens": 126_000, "completion_tokens": 5}
    script = [
        shell("true"),
        shell("true"),
        shell("true", usage=full),
        say("<summary>A summary.</summary>"),
        *[TOO_LONG] * 20,
    ]
    async with episode_for(cli, script) as episode:
        assert await ending_of(cli.run(episode)) == Outcome.CONTEXT_OVERFLOW
    assert "A summary." in str(endpoint.requests[4])


async def test_stopping_ends_the_whole_process_tree(cli, shell, episode_for):
    mark = f"600.{uuid.uuid4().int}"

    def sleepers():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", mark]]

    async with episode_for(cli, [shell(f"setsid -f sleep {mark}; sleep {mark}")]) as episode:
        running = asyncio.create_task(cli.run(episode))
        while len(sleepers()) < 2 and not running.done():
            await asyncio.sleep(0.05)
        assert running.cancel()
        await asyncio.wait([running])
        wait = "while grep -qsxE 'codex|claude|sleep' /proc/*/comm; do :; done"
        assert (await episode.sandbox.run(wait, seconds=20)).exit_code == 0


async def test_a_model_that_kills_its_cli_goes_on_and_gets_no_second_attempt(
    cli, shell, episode_for, endpoint
):
    script = [
        shell(f"kill -KILL $(cat {HOME}/pid); sleep 60"),
        shell("kill $(grep -lx harnessgrid /proc/*/comm | tr -dc '0-9\\n')"),
        shell(f"kill -TERM $(cat {HOME}/pid); sleep 60"),
        shell(f"python3 -c 'import os; os.remove(\"{HOME}/prompt\")'"),
        say("Done."),
    ]
    async with episode_for(cli, script) as episode:
        assert await ending_of(cli.run(episode)) == Outcome.NO_ANSWER
    for body in endpoint.requests[1:4]:
        assert re.search(r"(?s)was killed.*What was the figure", body["messages"][-1]["content"])


async def test_a_cli_works_in_a_container_without_perl_or_socat(cli, shell, docker, endpoint, tmp_path):
    # Any real image has these parts of glibc, which the tests' small one lacks.
    linked = subprocess.run(["ldd", cli.program.find().executable], capture_output=True, text=True).stdout
    libraries = [Mount(Path(path), path) for path in re.findall(r"/\S+/lib(?:rt|dl|pthread)\.so\S*", linked)]
    endpoint.script = [shell("echo made >/tmp/file"), call("submit", answer="Made.")]
    with open_episode(tmp_path, backbone_at(endpoint)) as episode:
        async with docker.open(Environment(), [*cli.mounts(episode), *libraries]) as episode.sandbox:
            assert (await cli.run(episode)).text == "Made."
            assert await episode.sandbox.read("/tmp/file") == b"made\n"


async def test_a_desktop_comes_as_the_computer_tool_with_few_pictures(cli, episode_for, endpoint):
    require_program("Xvfb")
    script = [*(call("computer", action="screenshot") for _ in range(3)), call("submit", answer="Seen.")]
    async with episode_for(cli, script, desktop=True, settings={"most_images": 2}) as episode:
        await cli.run(episode)
    assert "computer" in tool_names(endpoint.requests[0])
    assert [json.dumps(body).count("data:image/") for body in endpoint.requests] == [0, 1, 2, 1]


async def test_a_cli_plays_every_longhorizon_role(cli, shell, episode_for, endpoint):
    role = {"agent": cli}
    harness = LongHorizon(name="longhorizon", manager=role, executor=role, auditor=role)
    script = [
        longhorizon.execute(requirements=["The file exists."]),
        shell("echo made >file # PRIVATE"),
        call("submit", answer="Made."),
        shell("cat file; rg -l 'PRIV[A]TE' /var/tmp /tmp /root"),
        longhorizon.passed("Made."),
        longhorizon.done(1),
    ]
    async with episode_for(harness, script) as episode:
        assert (await harness.run(episode)).text == "Made."
        assert await episode.sandbox.read("file") == b"made\n"
    manager, _, _, _, auditor, _ = endpoint.requests
    assert tool_names(manager) == ["decide"]
    assert "made" in tool_results(auditor)[0] and "/" not in tool_results(auditor)[0]
    assert "PRIVATE" not in str(auditor)


async def test_our_corpus_tools_in_place_of_its_own(cli, shell, episode_for, endpoint, tmp_path):
    harness = type(cli)(tools="ours")
    corpus = corpus_of(tmp_path, {"report.txt": "Revenue was 4,400."})
    searches = calls(("search", {"query": "revenue"}), ("search", {"query": "revenue was"}))
    script = [searches, shell("touch ran"), call("submit", answer="4400")]
    async with episode_for(harness, script, corpus=corpus, budget=Budget(searches=1)) as episode:
        assert (await harness.run(episode)).text == "4400"
        assert (await episode.sandbox.run("ls /documents || ls ran")).exit_code != 0
    assert sorted(tool_names(endpoint.requests[0])) == ["calculate", "read", "search", "submit"]
    results = " ".join(tool_results(endpoint.requests[1]))
    assert "report.txt" in results and "All 1 searches are used" in results


@pytest.mark.parametrize(("mode", "denied"), [("bypassPermissions", []), ("dontAsk", [{"count": 1}])])
async def test_claude_code_denies_nothing_unless_told_to(episode_for, tmp_path, mode, denied):
    require_clis()
    harness = ClaudeCode(permission_mode=mode)
    script = [call("Write", file_path="/app/.git/hooks/check", content="x"), call("submit", answer="Done.")]
    async with episode_for(harness, script) as episode:
        await harness.run(episode)
        assert await episode.sandbox.read(".git/hooks/check") == (None if denied else b"x")
    assert longhorizon.notes(tmp_path, "denied_calls") == denied
