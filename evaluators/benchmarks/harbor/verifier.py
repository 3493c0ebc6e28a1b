"""Runs a Harbor task's tests in its sandbox, and reads the rewards."""

import asyncio
import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import orjson

from evaluators.benchmarks.harbor.forgery import LOGS, TESTS, Guard
from evaluators.benchmarks.harbor.task_format import HarborTask, StepTable, fill_variables
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.folders import download
from harness_core.sandboxes.sandbox import IMAGE_USER, ROOT, STEP_SECONDS, Completed, Sandbox, TooLarge
from harness_core.secrets import redact

_MOST_REWARD_BYTES = 65_536
_MOST_SAVED_BYTES = 64 * 2**20
# Prints the name of the reward file and of any test report on one line, and then the reward.
_REPORT = """
cd {folder}; for file in {files} none; do [ -f $file ] && break; done
echo $file $(cd {logs} && ls -d ctrf.json 2>/dev/null)
head -c {most} $file
"""
_NO_RUNNER = re.compile(
    r"\b(uvx?|pytest): (command )?not found|(No module named|Failed to spawn:) ['`]?pytest\b"
    r"|Failed to fetch: `?https?://\S+/pytest\b"
)


@dataclass(frozen=True)
class VerifierResult:
    rewards: dict[str, float]
    # What a reader of the grade should know, such as why the reward was set to 0.
    remark: str | None = None
    # The scripts in /tests that differed from the task's own afterwards, and those of them that the agent
    # could have written.
    altered_scripts: frozenset[str] = frozenset()
    suspect_scripts: frozenset[str] = frozenset()

    def voided(self, reason: str) -> "VerifierResult":
        return VerifierResult(dict.fromkeys(self.rewards, 0), f"{reason}, so the reward does not count")


async def verify(sandbox: Sandbox, task: HarborTask, step: StepTable, artifacts: Path) -> VerifierResult:
    """Runs the task's tests and returns their rewards. Raises `Ended` if they gave no verdict."""
    variables = fill_variables(step.verifier.env, sandbox.opened_by.pass_env)
    guard = await Guard.set_up(sandbox, task.folders(step, "tests"))
    seconds, user = step.verifier.timeout_sec, step.verifier.user or IMAGE_USER
    done = await guard.sandbox.run(f"{TESTS}/test.sh", seconds=seconds, variables=variables, user=user)
    reading = _REPORT.format(
        folder=guard.reward_folder, files=" ".join(guard.reward_files), logs=LOGS, most=_MOST_REWARD_BYTES
    )
    report = await guard.sandbox.run(reading, seconds=STEP_SECONDS, cwd="/", user=ROOT)
    files, _, reward = report.output.partition("\n")
    await _save(guard.sandbox, step, done, artifacts)

    try:
        if done.exit_code is None:
            raise ValueError(f"took over {seconds:g} seconds")
        rewards = parse_rewards(files.split(), reward)
        owes_report = f"{LOGS}/ctrf.json".encode() in guard.scripts.get("test.sh", b"")
        # The usual test.sh downloads pytest, and also writes 0 if that download fails. That is not a verdict.
        never_started = (owes_report and "ctrf.json" not in files) or _NO_RUNNER.search(done.output)
        if never_started and not any(rewards.values()) and "test session starts" not in done.output:
            raise ValueError("could not start its tests")
    except ValueError as error:
        ending = done.output[-400:].strip() or "(nothing)"
        raise Ended(Outcome.SANDBOX_ERROR, f"the verifier {error}. Its output ends: {ending}") from None
    altered = await guard.altered_scripts()
    verdict = VerifierResult(rewards, None, frozenset(altered), frozenset(guard.within_reach(altered)))
    if any(rewards.values()) and (forgery := await guard.forgery()):
        return verdict.voided(forgery)
    if await guard.failed_attempt():
        return replace(
            verdict, remark="a process of the agent's wrote a reward of its own, which was ignored"
        )
    return verdict


def parse_rewards(files: list[str], text: str) -> dict[str, float]:
    if "reward.json" not in files and "reward.txt" not in files:
        raise ValueError(f"wrote no reward file in {LOGS}")
    with suppress(ValueError):
        rewards = orjson.loads(text) if "reward.json" in files else {"reward": float(text)}
        values = rewards.values() if isinstance(rewards, dict) else []
        if values and all(isinstance(value, int | float) and math.isfinite(value) for value in values):
            return {name: float(value) for name, value in rewards.items()}
    raise ValueError(f"wrote a reward that cannot be read: {text[:100]!r}")


async def _save(sandbox: Sandbox, step: StepTable, done: Completed, artifacts: Path) -> None:
    """Saves the logs and the task's artifacts. No grade depends on them, so oversized ones are skipped."""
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
