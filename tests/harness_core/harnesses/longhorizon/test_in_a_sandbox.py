import json
from contextlib import asynccontextmanager

import pytest

from harness_core.harnesses.longhorizon.harness import LongHorizon
from harness_core.harnesses.react import React
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.desktop_vm.watched import watched
from harness_core.sandboxes.sandbox import Environment
from harness_core.task import Task
from tests.support.endpoint import call, tool_results
from tests.support.episodes import backbone_at, open_episode
from tests.support.longhorizon import done, execute, failed, notes, passed
from tests.support.machine import require_program

TASK = Task("sum", "Write the sum of 2 and 3 to /app/sum.txt.")
START = execute(requirements=["/app/sum.txt holds 5."])
FALSE_SUCCESS = [call("shell", command="echo 2+3 > sum.txt"), call("submit", answer="It holds 5.")]
REPAIR = call("shell", command="echo 5 > sum.txt")
LOOK = call("shell", command="cat sum.txt")
HARNESS = LongHorizon(name="longhorizon")


@pytest.fixture
async def sandbox():
    require_program("bwrap")
    async with Bubblewrap(name="bubblewrap").open(Environment()) as opened:
        yield opened


@pytest.fixture
def run(tmp_path, endpoint, sandbox):
    async def run(harness, script):
        endpoint.script = script
        with open_episode(tmp_path, backbone_at(endpoint), task=TASK, sandbox=sandbox) as episode:
            return await harness.run(episode)

    return run


async def test_react_leaves_a_false_success_standing(run, sandbox):
    await run(React(name="react"), FALSE_SUCCESS)
    assert await sandbox.read("/app/sum.txt") == b"2+3\n"


async def test_a_false_success_is_caught_and_repaired(run, sandbox, endpoint):
    first = [START, *FALSE_SUCCESS, LOOK, failed("It holds 2+3.")]
    second = [
        done(1),
        execute(audits=[1]),
        REPAIR,
        call("submit", answer="Now it does."),
        LOOK,
        passed("Done."),
    ]
    await run(HARNESS, [*first, *second, done(2)])
    assert tool_results(endpoint.requests[4])[0].startswith("2+3")
    assert "R1 cannot be completed" in tool_results(endpoint.requests[6])[0]
    assert await sandbox.read("/app/sum.txt") == b"5\n"


async def test_an_auditor_that_writes_changes_nothing(run, sandbox, endpoint, tmp_path):
    write = call("shell", command="echo 5 > sum.txt && touch /tmp/left && cat sum.txt")
    with pytest.raises(Ended):
        await run(LongHorizon(name="longhorizon", rounds=1), [START, *FALSE_SUCCESS, write, failed()])
    assert tool_results(endpoint.requests[-1])[0].startswith("5")
    assert await sandbox.read("/app/sum.txt") == b"2+3\n"
    assert await sandbox.read("/tmp/left") is None
    [audit] = notes(tmp_path, "audit")
    assert (audit["isolation"], audit["void"]) == ("copy", None)


async def test_an_auditor_that_wrecks_its_copy_loses_its_turn(run, tmp_path):
    wreck = call("shell", command="rm -f /lib /lib64")
    with pytest.raises(Ended, match="budget_exhausted"):
        await run(LongHorizon(name="longhorizon", rounds=1), [START, *FALSE_SUCCESS, wreck, LOOK])
    assert "wrecked the sandbox" in notes(tmp_path, "audit")[0]["void"]


async def test_where_no_copy_can_be_had_a_change_voids_the_audit(run, sandbox, endpoint, tmp_path):
    sandbox.inspection = lambda: watched(sandbox, ["/app"])
    blocked = call("decide", decision="blocked", message="No audit stands.")
    with pytest.raises(Ended):
        await run(HARNESS, [START, *FALSE_SUCCESS, REPAIR, passed("Done."), done(1), blocked])
    [audit] = notes(tmp_path, "audit")
    assert (audit["isolation"], audit["changes"]) == ("watched", ["changed /app/sum.txt"])
    assert "Void, because files changed" in json.dumps(endpoint.requests[-1])
    assert "R1 cannot be completed" in tool_results(endpoint.requests[-1])[0]


async def test_a_copy_that_cannot_be_made_is_missing_data(run, sandbox):
    @asynccontextmanager
    async def full_disk():
        raise Ended(Outcome.SANDBOX_ERROR, "no space left")
        yield

    sandbox.inspection = full_disk
    with pytest.raises(Ended, match="sandbox_error"):
        await run(HARNESS, [START, *FALSE_SUCCESS])
