"""Each mistake gets its cause and the next step."""

import socket
import sys

import pytest

HEAD = "from harness_core.harnesses.harness import Harness\n\n"


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """Saves a harness, and returns the arguments that select it."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def save(source, option="_target_: newcomer.Mine"):
        (tmp_path / "mine" / "harness").mkdir(parents=True)
        (tmp_path / "mine" / "newcomer.py").write_text(HEAD + source)
        (tmp_path / "mine" / "harness" / "mine.yaml").write_text(option)
        return [f"--config-dir={tmp_path / 'mine'}", "harness=mine"]

    yield save
    sys.modules.pop("newcomer", None)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["harness=react", "limit=1"], "harnessgrid run harness=react limit=1"),
        (["plan", "harness=react,", "direct"], "no space around '=' or after a comma"),
        (["plan", "harness=[react,direct]"], "leave out the brackets"),
        (["plan", "model=gpt-4o"], "Did you mean 'backbone.model'?"),
        (["plan", "backbone=gpt-4o"], "backbone=litellm backbone.model=PROVIDER/MODEL"),
        (["plan", "harness=second_look"], "DIR/harness/NAME.yaml and add --config-dir DIR"),
        (["plan", "backbone.name=a,Q&A"], """'backbone.name="A&B","C&D"'"""),
    ],
)
def test_on_the_command_line(cli, arguments, advice):
    assert advice in cli(*arguments, status=2).err


def test_a_setting_written_as_a_flag(cli, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli("plan", "--limit=5")
    assert "Settings take no dashes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("class Mine(Harness):\n    async def solve(self, episode): ...", "must define run()"),
        ("class Mine(Harness):\n    def run(self, episode): ...", "Mine.run must be an `async def`"),
        ("class Mine: ...", "not a subclass of Harness"),
        ("class Mine(Harness)", "SyntaxError: expected ':' (newcomer.py, line 3)"),
    ],
)
def test_in_a_harness(cli, mine, source, advice):
    assert advice in cli("plan", *mine(source), status=2).err


def test_an_option_with_no_target(cli, mine):
    assert "needs the line `_target_: MODULE.CLASS`" in cli("plan", *mine("", "checks: 2"), status=2).err


def test_a_crash_names_the_users_own_line(sweep, mine):
    source = "class Mine(Harness):\n    async def run(self, episode):\n        await episode.ask_model(7)"
    assert "at newcomer.py, line 5: " in sweep(*mine(source), status=1).err


def test_an_experiment_whose_package_line_is_not_the_first(cli, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "late.yaml").write_text("# Mine\n# @package _global_\nrepeats: 2\n")
    assert "first line" in cli("plan", f"--config-dir={tmp_path}", "+experiment=late", status=2).err


def test_a_folder_that_is_not_a_store(cli, sweep, store):
    sweep("limit=1")
    assert f"It contains these stores: {store}." in cli("leaderboard", store.parent, status=2).err
    assert "write --where harness=react" in cli("leaderboard", store, "harness=react", status=2).err


def test_a_base_url_without_its_path(sweep, endpoint):
    err = sweep(f"backbone.base_url={endpoint.url.removesuffix('/v1')}", status=1).err
    assert "HTTP 404: 404: Not Found. Check the model's name, and base_url, which usually ends in /v1." in err


def test_a_server_that_is_not_up(sweep):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        out = sweep(f"backbone.base_url=http://{address}/v1", command="doctor", status=1).out
    assert f"backbone scripted: Cannot connect to host {address} [" in out
    assert "Check that the server is up" in out
