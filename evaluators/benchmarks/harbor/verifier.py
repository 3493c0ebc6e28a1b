"""Runs a Harbor task's tests in its sandbox, and turns the rewards into a grade."""

import asyncio
import math
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from statistics import fmean

import orjson

from evaluators.benchmarks.harbor.task_format import HarborTask, StepTable, fill_variables
from evaluators.scoring.grader import Grade, Grader, Submission, Ungraded
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.folders import download, upload
from harness_core.sandboxes.sandbox import IMAGE_USER, ROOT, STEP_SECONDS, Completed, Sandbox, TooLarge
from harness_core.secrets import redact

_LOGS = "/logs/verifier"
_CLEAR = f"cd /; rm -rf {_LOGS}/{{reward.txt,reward.json,ctrf.json}}; mkdir -p -m 777 {_LOGS}"
_MOST_REWARD_BYTES = 65_536
_MOST_SAVED_BYTES = 64 * 2**20
# Which files there are, then the reward.
_REPORT = f"""
cd {_LOGS} || exit
echo $(ls -d reward.json reward.txt ctrf.json 2>/dev/null)
for file in reward.json reward.txt; do [ -f $file ] && exec head -c {_MOST_REWARD_BYTES} $file; done
"""
_NO_RUNNER = re.compile(r"\b(uvx?|pytest): (command )?not found|No module named '?pytest\b")


async def verify(sandbox: Sandbox, task: HarborTask, step: StepTable, artifacts: Path) -> dict[str, float]:
    """The step's rewards. A verifier that gave no verdict raises `Ended`."""
    variables = fill_variables(step.verifier.env, sandbox.opened_by.pass_env)
    await sandbox.run(_CLEAR, seconds=STEP_SECONDS, user=ROOT)
    for folder in task.folders(step, "tests"):
        await upload(sandbox, folder, "/tests", user=ROOT)
    seconds, user = step.verifier.timeout_sec, step.verifier.user or IMAGE_USER
    done = await sandbox.run("/tests/test.sh", seconds=seconds, variables=variables, user=user)
    report = await sandbox.run(_REPORT, seconds=STEP_SECONDS, cwd="/", user=ROOT)
    files, _, reward = report.output.partition("\n")
    await _save(sandbox, step, done, artifacts)

    try:
        if done.exit_code is None:
            raise ValueError(f"took over {seconds:g} seconds")
        rewards = parse_rewards(files.split(), reward)
        script = task.script(step, "tests", "test.sh")
        owes_report = script is not None and f"{_LOGS}/ctrf.json".encode() in script.read_bytes()
        # The usual script downloads pytest, and writes 0 when that fails too.
        never_started = (owes_report and "ctrf.json" not in files) or _NO_RUNNER.search(done.output)
        if never_started and not any(rewards.values()) and "test session starts" not in done.output:
            raise ValueError("could not start its tests")
    except ValueError as error:
        ending = done.output[-400:].strip() or "(nothing)"
        raise Ended(Outcome.SANDBOX_ERROR, f"the verifier {error}. Its output ends: {ending}") from None
    return rewards


def parse_rewards(files: list[str], text: str) -> dict[str, float]:
    if "reward.json" not in files and "reward.txt" not in files:
        raise ValueError(f"wrote no reward file in {_LOGS}")
    with suppress(ValueError):
        rewards = orjson.loads(text) if "reward.json" in files else {"reward": float(text)}
        values = rewards.values() if isinstance(rewards, dict) else []
        if values and all(isinstance(value, int | float) and math.isfinite(value) for value in values):
            return {name: float(value) for name, value in rewards.items()}
    raise ValueError(f"wrote a reward that cannot be read: {text[:100]!r}")


async def _save(sandbox: Sandbox, step: StepTable, done: Completed, artifacts: Path) -> None:
    """The logs and the task's artifacts, for a reader. No grade rests on them, so a part of them will do."""
    wanted: list[tuple[str, Path, tuple[str, ...]]] = [("/logs", artifacts, ("./agent",))]
    for artifact in step.artifacts:
        parts = [part for part in PurePosixPath(artifact.source).parts if part.strip("/.")]
        wanted.append((artifact.source, artifacts.joinpath("files", "-".join(parts)), artifact.exclude))
    for source, folder, exclude in wanted:
        with suppress(TooLarge):
            await download(sandbox, source, folder, most_bytes=_MOST_SAVED_BYTES, exclude=exclude, user=ROOT)
    artifacts.mkdir(parents=True, exist_ok=True)
    with suppress(IsADirectoryError):
        await asyncio.to_thread((artifacts / "test-stdout.txt").write_bytes, redact(done.output).encode())


class RewardGrader(Grader):
    @property
    def label(self) -> str:
        return "task's verifier"

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("success",)

    def grade(self, submission: Submission) -> Grade:
        """However the agent ended, the state that it left is what counts."""
        steps: list[dict[str, float]] = submission.collected["rewards"]
        if submission.collected["strategy"] == "final":
            steps = steps[-1:]
        rewards = [_headline(step) for step in steps]
        reason = f"reward {', '.join(f'{each:g}' for each in rewards)}"
        if failure := submission.collected.get("broken_verifier"):
            reason += f": an untouched machine gets a verdict, but on the agent's {failure}"
        return Grade({"success": fmean(rewards)}, reason)


def _headline(rewards: dict[str, float]) -> float:
    if "reward" not in rewards and len(rewards) > 1:
        raise Ungraded(f"the verifier gave several rewards ({', '.join(rewards)}) and none is named 'reward'")
    reward = rewards.get("reward", next(iter(rewards.values())))
    if not 0 <= reward <= 1:
        raise Ungraded(f"the verifier's reward, {reward:g}, is not between 0 and 1")
    return reward
