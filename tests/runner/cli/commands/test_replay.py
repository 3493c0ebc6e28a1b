import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_core.trace.effect_texts import with_texts, without_repeated_texts
from harness_core.trace.events import Event, Kind
from tests.support.cli import COMMAND, harnessgrid
from tests.support.endpoint import Endpoint, call, say, tool_results
from tests.support.machine import require_program
from tests.support.network import in_own_network
from tests.support.sweeps import solver, write_benchmark

MINE = """
import asyncio
import random
from harnessgrid import Answer, Harness, Message

class Mine(Harness):
    async def run(self, episode):
        async def roll():
            return str(random.random()), {}

        number, _ = await episode.effect("roll", {"sides": 6}, roll)
        asked = [Message("user", f"{episode.task.question} {number}")]
        first, _ = await asyncio.gather(*(episode.for_role(role).ask_model(asked) for role in "ab"))
        second = await episode.ask_model([*asked, first.message, Message("user", "Check it.")])
        return Answer(second.message.text)
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The endpoint is gone by the time that a test runs, so any call to a model would fail it."""
    folder = tmp_path_factory.mktemp("replay")
    (folder / "replayed.py").write_text(MINE)
    with Endpoint(solver) as endpoint:
        harnesses = "harness=direct,react,longharness,longharness_verified,replayed.Mine"
        sweep = [harnesses, *endpoint.overrides, *write_benchmark(folder, 2), "--config-dir", folder]
        harnessgrid("run", f"output_dir={folder / 'store'}", "executor=local", *sweep, here=True)
    return folder


@pytest.fixture
def replay(swept, cli, tmp_path):
    def edited(old="", new="", *more, harness="*ine", status=1):
        (tmp_path / "replayed.py").write_text(MINE.replace(old, new))
        return cli(
            "replay", swept / "store", "q1", f"harness={harness}", "-cd", tmp_path, *more, status=status
        ).out

    return edited


@pytest.mark.parametrize("harness", ["direct", "react", "longharness", "longharness_verified", "*ine"])
def test_an_unchanged_harness_ends_as_it_did_and_the_store_is_untouched(replay, swept, harness):
    def files():
        return {path: path.stat().st_mtime_ns for path in (swept / "store").rglob("*")}

    before = files()
    assert "ends as it did: answered: 101" in replay(harness=harness, status=0)
    assert files() == before


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "Check it.",
            "Check it twice.",
            r"after turn 2\.\nThe user message is different.*-Check it\.\n\+Check it twice",
        ),
        (
            '"sides": 6',
            '"sides": 8',
            r'before the first turn\.\nThe step .roll. is different.*\+  "sides": 8',
        ),
        ("second = ", "return Answer('7'); second = ", r"after turn 2.*The harness ends\.\n  answered: 7"),
        ("second.message.text", "'7'", r"ends differently.*trace: answered: 101\n  now: +answered: 7"),
        (
            "return Answer(",
            "await episode.ask_model(asked); return Answer(",
            "after turn 3.*The trace has ended",
        ),
        (
            "return Answer(",
            "await episode.effect('x', {}, lambda: 1 / 0); return Answer(",
            "has the step 'x'",
        ),
        ("second = ", "1 / 0; second = ", r"crashed after turn 2.*replayed\.py.*ZeroDivisionError"),
    ],
)
def test_it_says_where_an_edited_harness_departs(replay, old, new, said):
    assert re.search(said, replay(old, new), re.DOTALL)


def test_a_changed_setting_is_a_departure_too(replay):
    assert "departs" in replay("", "", "--set", "budget.turns=2", harness="react")


def test_a_breakpoint_stops_in_the_harness(swept, tmp_path):
    (tmp_path / "replayed.py").write_text(
        MINE.replace("return Answer(", "breakpoint()\n        return Answer(")
    )
    typed = "p 'seen ' + second.message.text\nc\n"
    done = harnessgrid("replay", swept / "store", "q1", "harness=*ine", "-cd", tmp_path, input=typed)
    assert re.search("seen 101.*ends as it did", done.stdout, re.DOTALL)


def test_a_terminal_task_is_replayed_from_its_recorded_output(cli, store, endpoint):
    require_program("bwrap")
    endpoint.script = lambda body: (
        call("submit", answer="done") if tool_results(body) else call("shell", command="date +%N")
    )
    task = ["benchmark=terminal_mini", "tasks=[restore-backup]", "harness=react"]
    cli("run", f"output_dir={store}", "executor=local", *endpoint.overrides, *task)
    assert "ends as it did" in cli("replay", store, "restore-backup").out
    assert len(endpoint.requests) == 2


@in_own_network
def test_a_breakpoint_under_ray_ends_the_episode_and_says_what_to_do(cli, store, endpoint, tmp_path):
    (tmp_path / "replayed.py").write_text(
        MINE.replace("return Answer(", "breakpoint()\n        return Answer(")
    )
    endpoint.script = lambda body: say("100")
    sweep = ["harness=replayed.Mine", *endpoint.overrides, *write_benchmark(tmp_path, 1), "-cd", tmp_path]
    done = subprocess.run(
        [COMMAND, "run", f"output_dir={store}", "executor=ray", *sweep], capture_output=True, text=True
    )
    assert (done.returncode, "harnessgrid replay" in done.stderr) == (1, True), done.stderr
    assert re.search(
        r"Traceback +Traceback.*replayed\.py.*breakpoint\(\)", cli("show", store, "q0").out, re.DOTALL
    )


@given(
    st.lists(
        st.tuples(st.sampled_from([Kind.EFFECT, Kind.MESSAGE, Kind.NOTE]), st.text("abé", max_size=3)),
        max_size=30,
    )
)
def test_an_effects_text_survives_storing(steps):
    events = [Event(kind, key=text, text=text) for kind, text in steps]
    assert with_texts(without_repeated_texts(events)) == events
