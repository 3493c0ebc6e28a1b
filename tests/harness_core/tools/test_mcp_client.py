"""`harness.mcp_servers`, against a real server."""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from harness_core.errors import BadInput
from harness_core.harnesses.longharness.harness import LongHarness
from harness_core.harnesses.longhorizon.harness import LongHorizon
from harness_core.harnesses.react import React
from harness_core.outcomes import Ended
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.sandbox import Environment, Mount, TaskServer
from harness_core.secrets import REDACTED, redact
from tests.support import longhorizon
from tests.support.corpora import corpus_of
from tests.support.endpoint import Error, call, calls, tool_names, tool_results
from tests.support.episodes import backbone_at, journal_events, open_episode
from tests.support.machine import ROOT, require_program
from tests.support.processes import started_with

SERVER = ROOT / "tests/support/mcp_server.py"
SUBMIT = call("submit", answer="7.25")


@pytest.fixture
def rates(tmp_path):
    return {"command": sys.executable, "args": [str(SERVER), str(tmp_path / "log")]}


async def play(harness, folder, endpoint, **options):
    corpus = corpus_of(folder, {"report.txt": "Revenue was 4,400."})
    with open_episode(folder, backbone_at(endpoint, tries=1), corpus=corpus, **options) as episode:
        return await harness.run(episode)


async def test_calls_are_traced_and_a_resumed_episode_needs_no_server(tmp_path, endpoint, rates, monkeypatch):
    monkeypatch.setenv("MINE", "given")
    monkeypatch.setenv("PROVIDER_KEY", "kept")
    harness = React(mcp_servers={"rates": rates | {"env": {"RATES_KEY": "$MINE"}}})
    asking = calls(("rate", {"currency": "CNY"}), ("rates_search", {"query": "q"}), ("rate", {}))
    endpoint.script = [asking, Error(503), SUBMIT]
    with pytest.raises(Ended, match="provider_error"):
        await play(harness, tmp_path, endpoint)
    assert not started_with(str(SERVER))
    assert {"search", "rates_search", "rate", "note"} < set(tool_names(endpoint.requests[0]))
    found, _, refused = tool_results(endpoint.requests[1])
    assert found == "CNY=7.25 given None" and refused.startswith("Error:") and "currency" in refused
    assert "data:image/png;base64,cQ==" in json.dumps(endpoint.requests[1])
    traced = [event.data["request"]["tool"] for event in journal_events(tmp_path) if event.name == "mcp"]
    assert traced == ["rate", "search", "rate"]

    gone = React(mcp_servers={"rates": {"command": "false"}})
    assert (await play(gone, tmp_path, endpoint, resume=True)).text == "7.25"
    assert endpoint.requests[2] == endpoint.requests[1] and (tmp_path / "log").read_text() == "CNY\n"


async def test_a_server_that_dies_is_missing_data_with_its_own_output(tmp_path, endpoint, rates):
    endpoint.script = [call("die")]
    with pytest.raises(Ended, match=r"crashed: the MCP server 'rates' failed.*out of order"):
        await play(LongHarness(mcp_servers={"rates": rates | {"tools": ["die"]}}), tmp_path, endpoint)
    assert "rate" not in tool_names(endpoint.requests[0])


async def test_a_server_that_does_not_start_costs_no_model_call(tmp_path, endpoint):
    harness = React(mcp_servers={"broken": {"command": "sh -c 'echo no such module >&2'"}})
    with pytest.raises(Ended, match=r"crashed: the MCP server 'broken' failed.*no such module"):
        await play(harness, tmp_path, endpoint)
    assert not endpoint.requests


async def test_roles_share_a_server_and_the_auditor_cannot_write(tmp_path, endpoint, rates):
    endpoint.script = [
        longhorizon.execute(requirements=["The rate is known."]),
        call("note", text="one"),
        SUBMIT,
        longhorizon.passed("7.25"),
        longhorizon.done(1),
    ]
    await play(LongHorizon(mcp_servers={"rates": rates}), tmp_path, endpoint)
    manager, executor, _, auditor, _ = (
        set(tool_names(body)) & {"rate", "note"} for body in endpoint.requests
    )
    assert (manager, executor, auditor) == (set(), {"rate", "note"}, {"rate"})


@pytest.mark.parametrize("transport", ["stdio", "sse", "streamable-http"])
async def test_a_tasks_server_is_reached_inside_its_sandbox(tmp_path, endpoint, transport):
    require_program("bwrap")
    folders = {sys.prefix, sys.base_prefix, str(Path(sys.executable).readlink().parents[1])}
    mounts = [Mount(SERVER, "/server.py"), *(Mount(Path(folder), folder) for folder in sorted(folders))]
    endpoint.script = [call("rate", currency="EUR"), SUBMIT]
    async with Bubblewrap(name="bubblewrap").open(Environment(), mounts) as sandbox:
        url = f"http://localhost:8123/{'sse' if transport == 'sse' else 'mcp'}"
        sandbox.mcp_servers = (TaskServer("rates", transport, url, sys.executable, ("/server.py", "/log")),)
        if transport != "stdio":
            start = f"{sys.executable} /server.py /log {transport} &>/dev/null &"
            await sandbox.run(f"{start} until : <>/dev/tcp/localhost/8123; do sleep 0.1; done", seconds=120)
        with open_episode(tmp_path, backbone_at(endpoint), sandbox=sandbox) as episode:
            await React().run(episode)
        assert await sandbox.read("/log") == b"EUR\n"
    assert tool_results(endpoint.requests[1]) == ["EUR=7.25 None None"]


def test_an_edited_server_makes_new_cells_and_a_stateful_one_is_not_replayed(tmp_path):
    def harness(**more):
        return React(mcp_servers={"s": {"command": "python server.py", "cwd": tmp_path, **more}})

    shutil.copy(SERVER, tmp_path / "server.py")
    before = harness().identity()
    (tmp_path / "server.py").write_text("changed")
    assert harness().identity() != before and str(tmp_path) not in str(before)
    assert harness().can_resume("corpus") and not harness(stateful=True).can_resume("corpus")


@pytest.mark.parametrize(
    ("server", "problem"),
    [
        ({}, "either `command` or `url`"),
        ({"url": "localhost:8000"}, "must look like https://"),
        ({"url": "http://localhost", "headers": {"Authorization": "Bearer abc"}}, "looks like a key"),
        ({"url": "http://localhost", "headers": {"Authorization": "Bearer $NOT_SET"}}, "variable NOT_SET"),
        ({"command": "no-such-server --flag"}, "needs the command `no-such-server`"),
    ],
)
def test_a_mistake_is_refused_before_the_run(server, problem):
    with pytest.raises((ValidationError, BadInput), match=problem):
        React(mcp_servers={"s": server}).check_machine()


@pytest.mark.parametrize(
    "server",
    [
        {"url": "https://example.com/mcp?searchApiKey=written-out"},
        {"url": "https://me:password@example.com/mcp"},
        {"url": "https://example.com/sk-0123456789abcdef/mcp"},
        {"command": "server --auth sk-0123456789abcdef"},
        {"command": "server 'unclosed"},
    ],
)
def test_a_server_whose_settings_would_store_a_key_or_cannot_be_read_is_refused(monkeypatch, server):
    monkeypatch.setenv("SEARCH_API_KEY", "sk-0123456789abcdef")
    with pytest.raises(ValidationError):
        React(mcp_servers={"search": server})


async def test_a_key_in_a_url_comes_from_the_environment(tmp_path, endpoint, monkeypatch):
    async def refuses(reader, writer):
        asked.append(await reader.readline())
        writer.write(b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    asked = []
    monkeypatch.setenv("SEARCH_KEY", "sk-fedcba9876543210")
    async with await asyncio.start_server(refuses, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp?key=$SEARCH_KEY"
        harness = React(mcp_servers={"search": {"url": url}})
        with pytest.raises(Ended, match="crashed"):
            await play(harness, tmp_path, endpoint)
    assert b"key=sk-fedcba9876543210" in asked[0] and "fedcba" not in str(harness.record())


def test_a_key_is_kept_secret_whatever_its_variable_is_called(monkeypatch):
    monkeypatch.setenv("WIKI_PAT", "pat-in-a-header")
    monkeypatch.setenv("WIKI_LOGIN", "login-in-a-url")
    server = {"url": "https://example.com/$WIKI_LOGIN/mcp", "headers": {"Authorization": "Bearer $WIKI_PAT"}}
    React(mcp_servers={"wiki": server}).check_machine()
    assert redact("pat-in-a-header login-in-a-url") == f"{REDACTED} {REDACTED}"
