"""`harness=command`, with small programs of our own."""

import os
import shlex

import pytest
from pydantic import ValidationError

from harness_core.harnesses.agent_clis.command import Command
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harnessgrid import BadInput, Budget, Ended, Environment
from tests.support.agent_clis import require_installer
from tests.support.cli import harnessgrid, leaderboard
from tests.support.corpora import corpus_of
from tests.support.endpoint import Error, say
from tests.support.episodes import backbone_at, open_episode
from tests.support.machine import require_program
from tests.support.network import in_own_network

CLIENT = """
import json, os, sys, urllib.request
def post(url, body):
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]} if "/v1/" in url else {}
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    return json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))
def ask(text):
    body = {"messages": [{"role": "user", "content": text}]}
    return post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)["choices"][0]["message"]["content"]
def tool(name, **arguments):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    body["params"] = {"name": name, "arguments": arguments}
    return post(os.environ["HARNESSGRID_MCP_URL"], body)["result"]["content"][0]["text"]
"""
ASK = "print(ask(sys.stdin.read()))"


def python(code):
    return shlex.join(["python3", "-c", CLIENT + code])


@pytest.fixture
def play(tmp_path, endpoint):
    require_program("bwrap")
    endpoint.script = lambda body: say("4400")

    async def played(harness, programs=None, **options):
        harness = Command(command=harness) if isinstance(harness, str) else harness
        corpus = corpus_of(tmp_path, {"report.txt": "Revenue was 4,400."})
        with open_episode(tmp_path, backbone_at(endpoint), corpus=corpus, **options) as episode:
            environment = Environment(variables={"PATH": "/only"} if programs else {})
            async with Bubblewrap().open(environment, harness.mounts(episode)) as episode.sandbox:
                if programs:
                    links = " ".join(f"/usr/bin/{name}" for name in programs)
                    await episode.sandbox.run(f"PATH=/usr/bin; mkdir /only; ln -s {links} /only")
                return (await harness.run(episode)).text

    return played


async def test_the_task_comes_on_standard_input_and_the_answer_on_standard_output(play, endpoint):
    assert await play(f"echo starting >&2; {python(ASK)}") == "4400"
    task = endpoint.requests[0]["messages"][0]["content"]
    assert (
        task.startswith("What was the figure?") and "Give the bare number." in task and "/documents" in task
    )


async def test_it_searches_and_submits_over_mcp_with_the_url_alone(play, endpoint):
    code = "tool('submit', answer=ask(tool('search', query='revenue'))); print('ignored'); sys.exit(3)"
    assert await play(python(code)) == "4400"
    assert "Revenue was 4,400" in endpoint.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        (
            "no-such-agent --go",
            "crashed: .*before any model call, with status 127: .*no-such-agent: command not found",
        ),
        ("echo 'Error: no API key'", "crashed: .*before any model call.*Error: no API key"),
        ("no-such-agent; echo 0", "crashed: .*before any model call.*command not found"),
        ("true", "crashed: .*before any model call.*no output"),
        (f"OPENAI_API_KEY=its-own {python(ASK)} 2>&-; echo Sorry.", "crashed: .*not the token"),
        (python(ASK + "; 1 / 0") + " | cat", "crashed: .*ZeroDivisionError"),
        (python("ask('')") + "; echo", "no_answer: .*printed no answer"),
        (
            python(f"{ASK}; post(os.environ['OPENAI_BASE_URL'] + '/embeddings', {{}})") + "; true",
            "crashed: .*does not serve /v1/embeddings",
        ),
        (f"while :; do {python(ASK)}; done", "budget_exhausted"),
    ],
    ids=[
        "missing", "an error with status 0", "an error passed over", "nothing at all", "a wrong token",
        "a crash", "silent", "an unknown route", "retries for ever",
    ],
)  # fmt: skip
async def test_how_a_program_ends(play, line, ending):
    with pytest.raises(Ended, match=ending):
        await play(line, budget=Budget(turns=2))


async def test_curl_submits_with_no_header(play):
    require_program("curl")
    call = (
        '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"submit","arguments":{"answer":4}}}'
    )
    assert await play(f"curl -s $HARNESSGRID_MCP_URL -d '{call}'") == "4"


@pytest.mark.parametrize(
    ("url", "body"), [("", "{"), ("", '{"jsonrpc":"2.0","id":1,"method":"x"}'), ("0", "")]
)
async def test_an_error_that_curl_prints_is_not_graded(play, url, body):
    require_program("curl")
    with pytest.raises(Ended, match=r"crashed: .*printed an error of the gateway"):
        await play(f"{python(ASK)} >&2; curl -s \"$HARNESSGRID_MCP_URL\"{url} -d '{body}'")


async def test_a_program_may_answer_with_no_model_call(play, endpoint):
    line = "grep -o '4,400' $HARNESSGRID_DOCUMENTS/*"
    assert await play(Command(command=line, resume="echo reminded")) == "4,400"
    assert not endpoint.requests


async def test_a_program_whose_answer_is_the_last_reply_must_call_the_model(play):
    with pytest.raises(Ended, match=r"crashed: .*before any model call.*Welcome"):
        await play(Command(command="echo Welcome", answer="last_reply"))


async def test_an_empty_last_reply_is_no_answer(play, endpoint):
    endpoint.script = [say("")]
    with pytest.raises(Ended, match="no_answer: the reply was empty"):
        await play(Command(command=python(ASK), answer="last_reply"))


async def test_an_overflow_is_final_whatever_the_program_prints(play, endpoint):
    endpoint.script = [say("Hm."), Error(400, "This model's maximum context length is 128000 tokens.")]
    with pytest.raises(Ended, match="context_overflow"):
        await play(f"{python(ASK)}; {python(ASK)}; echo Sorry.")


async def test_a_killed_program_starts_again_under_the_same_budget(play, endpoint):
    assert (
        await play(
            python(f"{ASK}\nif not os.path.exists('once'): open('once', 'w'); os.kill(os.getpid(), 9)")
        )
        == "4400"
    )
    assert ["was killed" in body["messages"][0]["content"] for body in endpoint.requests] == [False, True]


async def test_own_files_are_part_of_the_cell_and_hidden_ones_stay_out(play, tmp_path):
    (folder := tmp_path / "agent").mkdir()
    (folder / "main.py").write_text(CLIENT + "ask(''); print(os.listdir(sys.path[0]), os.environ['NOTE'])")
    (folder / ".env").write_text("KEY=1")
    settings = {"command": "python3 $HARNESSGRID_FILES/agent/main.py", "files": [folder]}
    settings["variables"] = {"NOTE": "$HARNESSGRID_MODEL's `id`"}
    assert await play(harness := Command(**settings)) == "['main.py'] backbone's `id`"
    (folder / "main.py").write_text("changed")
    assert Command(**settings).identity() != harness.identity() and str(tmp_path) not in str(
        harness.identity()
    )


def test_a_key_among_the_files_or_variables_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("MADE_UP_API_KEY", key := "made-up-" + os.urandom(8).hex())
    (tmp_path / "agent.py").write_text(f"key = '{key}'")
    with pytest.raises(BadInput, match=r"agent\.py holds one of your keys"):
        Command(command="true", files=[tmp_path / "agent.py"]).identity()
    with pytest.raises(ValidationError, match="holds one of your keys"):
        Command(command="true", variables={"KEY": key})
    with pytest.raises(ValidationError, match="install holds one of your keys"):
        Command(command="true", install=f"echo {key} >key")


@pytest.mark.parametrize(
    ("line", "version"),
    [
        ("pip install -q 'some-agent[full]==1.2' other==3", "some-agent[full]==1.2 other==3"),
        ("npm install -g @some/agent@1.2.3", "@some/agent@1.2.3"),
    ],
)
def test_a_pinned_line_is_planned_without_installing(line, version, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert Command(command="agent", install=line).identity()["cli_version"] == version


async def test_a_script_installs_once_and_runs_in_an_image_with_no_interpreter(play, tmp_path, monkeypatch):
    require_installer()
    monkeypatch.setenv("PROVIDER_KEY", "HIDDEN")
    (tmp_path / "agent").write_text(f"#!/usr/bin/env python3{CLIENT}{ASK}")
    script = f'echo "[$PROVIDER_KEY]" >>{tmp_path}/runs; install -D agent ~/.local/bin/agent'
    harness = Command(
        command="! env python3 -V >&2 && python -c 'import ssl' && agent",
        install=script,
        files=[tmp_path / "agent"],
    )
    harness.check_machine()
    assert harness.cli_version.startswith("files ") and harness.faults() == []
    assert await play(harness, programs=["cat", "mkdir", "rm", "tail", "env", "grep"]) == "4400"
    assert (tmp_path / "runs").read_text() == "[]\n"


async def test_a_failed_install_is_missing_data_with_its_output(play, endpoint):
    require_installer()
    harness = Command(command="agent", install="echo No matching distribution >&2; false")
    harness.check_machine()
    assert "No matching distribution" in harness.faults()[0]
    with pytest.raises(Ended, match=r"sandbox_error: .* could not be installed: status 1: No matching"):
        await play(harness)
    assert not endpoint.requests


@in_own_network
def test_closed_book_questions_under_ray(tmp_path, endpoint):
    require_program("bwrap")
    endpoint.script = lambda body: say("2")
    (questions := tmp_path / "questions.csv").write_text("question,answer\nOne and one?,2\nTwo and two?,4\n")
    (agent := tmp_path / "agent.py").write_text(CLIENT + ASK)
    overrides = [
        "harness=command",
        "harness.command='python3 $HARNESSGRID_FILES/agent.py'",
        f"harness.files=[{agent}]",
        "benchmark=custom",
        f"benchmark.questions={questions}",
    ]
    harnessgrid("run", f"output_dir={tmp_path}/store", "executor=ray", *endpoint.overrides, *overrides)
    (row,) = leaderboard(tmp_path / "store")
    assert (row["scored"], row["exact_match"], row["input_tokens"]) == (2, 0.5, endpoint.input_tokens)
