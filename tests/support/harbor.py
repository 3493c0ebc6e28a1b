"""Harbor tasks of our own, and trials of them without the runner."""

from contextlib import nullcontext

import pytest

from evaluators.benchmarks.harbor.benchmark import TerminalBench
from evaluators.scoring.grader import Key, Submission
from harness_core.outcomes import Outcome
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from tests.support.episodes import backbone_at, open_episode
from tests.support.machine import require_program

OFFLINE = "[environment]\nallow_internet = false\n"
REWARD = "/logs/verifier/reward"


@pytest.fixture
def bubblewrap():
    require_program("bwrap")
    return Bubblewrap(name="bubblewrap")


@pytest.fixture
def trial(tmp_path_factory, endpoint):
    async def run(item, backend, agent=None, opened=None):
        """`agent` is a shell command or a harness. Returns the score and the folder of artifacts."""
        benchmark, folder = TerminalBench(name="tasks"), tmp_path_factory.mktemp("trial")
        async with nullcontext(opened) if opened else benchmark.open_sandbox(item, backend, []) as sandbox:
            with open_episode(folder, backbone_at(endpoint), task=item.task, sandbox=sandbox) as episode:
                data, phase, goes_on = {}, 0, True
                while goes_on:
                    await benchmark.prepare(item, episode, phase)
                    if agent:
                        await (sandbox.run(agent) if isinstance(agent, str) else agent.run(episode))
                    collected = await benchmark.collect(item, episode, phase, data, folder / "saved")
                    data, phase, goes_on = collected.data, phase + 1, collected.has_next_phase
        submission = Submission("id", "", Key(), Outcome.TIMEOUT, None, data, folder)
        return benchmark.make_grader().grade(submission).metrics["success"], folder / "saved"

    return run


def make_task(folder, test=f"echo 1 >{REWARD}.txt", toml=OFFLINE, **files):
    files = {"task.toml": toml, "instruction.md": "Do it.", "tests/test.sh": test} | files
    for name, text in files.items():
        (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "task" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (item,) = TerminalBench(name="tasks", data_dir=folder).load().items
    return item
