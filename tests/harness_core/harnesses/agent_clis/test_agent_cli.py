"""What the CLIs have in common, with a small made-up one."""

import json
import os
import shutil

import pytest

from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.sandbox import Environment
from harnessgrid import AgentCli, BadInput, Ended, Launch, Outcome, Program
from tests.support.endpoint import say
from tests.support.episodes import backbone_at, open_episode
from tests.support.machine import require_program

ASKS_THE_MODEL = """#!/usr/bin/python3
import json, sys, urllib.request
body = json.dumps({"messages": [{"role": "user", "content": sys.stdin.read() * 20_000}]}).encode()
urllib.request.urlopen(urllib.request.Request(sys.argv[1], body, {"x-api-key": sys.argv[2]})).read()
print(json.dumps({"done": True}))
"""


class Tiny(AgentCli):
    program = Program("tiny-agent", "tiny-agent", "1.0.0", "agent")

    def launch(self, session):
        return Launch([f"{session.url}/v1/messages", session.token], {}, {})

    def failure(self, last_event):
        return None if last_event.get("done") else Ended(Outcome.CRASHED, "not done")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """As npm lays a package out."""
    modules = tmp_path / "node_modules"
    monkeypatch.setenv("PATH", f"{modules / '.bin'}{os.pathsep}{os.environ['PATH']}")

    def installed(version="1.0.0", source=ASKS_THE_MODEL, platform="linux-x64"):
        package = modules / f"tiny-agent-{platform}"
        for path, text in {
            modules / ".bin/tiny-agent": "#!/usr/bin/env node",
            package / "agent": source,
            package / "package.json": json.dumps({"version": f"{version}-{platform}"}),
        }.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)

    return installed


async def run_tiny(folder, endpoint):
    require_program("bwrap")
    harness = Tiny(name="tiny")
    with open_episode(folder, backbone_at(endpoint)) as episode:
        async with Bubblewrap(name="bubblewrap").open(
            Environment(), harness.mounts(episode)
        ) as episode.sandbox:
            return await harness.run(episode)


async def test_a_cli_that_follows_the_manual_gets_a_long_request_through(install, tmp_path, endpoint):
    install()
    endpoint.script = [say("Well."), say("42")]
    assert (await run_tiny(tmp_path, endpoint)).text == "42"
    assert endpoint.requests[0]["messages"][0]["content"].count("What was the figure?") == 20_000


@pytest.mark.parametrize(
    "source",
    [
        """#!/bin/sh\necho '{"done": true, "result": "Rate limit reached"}'""",
        ASKS_THE_MODEL.replace("True", "False"),
        ASKS_THE_MODEL + "sys.exit(1)",
    ],
    ids=["no model call", "a failed event", "a failed status"],
)
async def test_a_failure_dressed_as_success_is_missing_data(install, tmp_path, endpoint, source):
    install(source=source)
    endpoint.script = lambda body: say("42")
    with pytest.raises(Ended, match="crashed: `tiny-agent` stopped early"):
        await run_tiny(tmp_path, endpoint)


def test_a_plan_needs_no_cli_and_a_run_names_the_install_command():
    harness = Tiny(name="tiny")
    assert harness.identity()["cli_version"] == "1.0.0" and harness.warnings() == []
    with pytest.raises(BadInput, match=r"npm install -g tiny-agent@1\.0\.0"):
        harness.check_machine()


def test_another_version_is_another_cell_and_a_warning(install):
    install("1.1.0")
    harness = Tiny(name="tiny")
    harness.check_machine()
    assert harness.identity()["cli_version"] == "1.1.0"
    assert "npm install -g tiny-agent@1.0.0" in harness.warnings()[0]


def test_an_update_during_a_run_does_not_pass_for_the_planned_version(install, tmp_path, endpoint):
    install()
    planned = Tiny(name="tiny")
    install("1.1.0")
    with (
        open_episode(tmp_path, backbone_at(endpoint)) as episode,
        pytest.raises(Ended, match=r"1\.1\.0 is on PATH"),
    ):
        planned.mounts(episode)


def test_a_build_for_another_system_is_refused(install):
    install(platform="darwin-arm64")
    with pytest.raises(BadInput, match="not a Linux build"):
        Tiny(name="tiny").check_machine()


def test_a_native_program_is_mounted_without_its_neighbours(install, tmp_path):
    install()
    executable = tmp_path / "node_modules/.bin/tiny-agent"
    shutil.copy(require_program("bwrap"), executable)
    assert Tiny.program.find().source == executable.resolve()
