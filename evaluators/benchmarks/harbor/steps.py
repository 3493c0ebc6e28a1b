"""Sets up each step of a Harbor task in its sandbox, and runs the step's reference solution."""

import asyncio
import time

from evaluators.benchmarks.harbor.task_format import (
    HarborTask,
    Healthcheck,
    StepTable,
    fill_variables,
)
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.folders import upload
from harness_core.sandboxes.sandbox import (
    ROOT,
    STEP_SECONDS,
    Completed,
    Sandbox,
)

MAKE_LOGS = "mkdir -p -m 777 /logs/agent /logs/verifier /logs/artifacts"


async def set_up_step(sandbox: Sandbox, task: HarborTask, phase: int) -> None:
    step = task.steps[phase]
    if phase:
        forget = f"rm -rf /tests /solution /logs/verifier; {MAKE_LOGS}"
        await sandbox.run(forget, seconds=STEP_SECONDS, user=ROOT)
    if not step.name:
        return
    files = task.folder / "steps" / step.name / "workdir"
    if files.is_dir():
        await upload(sandbox, files, sandbox.workdir, user=ROOT)
    if (files / "setup.sh").is_file():
        done = await sandbox.run("bash setup.sh", seconds=STEP_SECONDS)
        if done.exit_code != 0:
            raise Ended(Outcome.SANDBOX_ERROR, f"the step's setup.sh failed: {done.output[-400:]}")
    await wait_until_healthy(sandbox, step.healthcheck)


async def wait_until_healthy(sandbox: Sandbox, check: Healthcheck | None) -> None:
    if check is None:
        return
    started, failures = time.monotonic(), 0
    while True:
        is_starting = time.monotonic() - started < check.start_period_sec
        done = await sandbox.run(check.command, seconds=check.timeout_sec)
        if done.exit_code == 0:
            return
        failures += not is_starting
        if failures >= max(check.retries, 1):
            raise Ended(Outcome.SANDBOX_ERROR, f"the task's health check failed: {done.output[-400:]}")
        await asyncio.sleep(check.start_interval_sec if is_starting else check.interval_sec)


async def solve(task: HarborTask, step: StepTable, sandbox: Sandbox) -> Completed:
    if not (script := task.script(step, "solution", "solve.sh")):
        raise Ended(Outcome.SANDBOX_ERROR, "the task has no solution/solve.sh")
    await upload(sandbox, script.parent, "/solution", user=ROOT)
    variables = fill_variables(task.file.solution.env, sandbox.opened_by.pass_env)
    return await sandbox.run(
        "/solution/solve.sh", variables={"DEBIAN_FRONTEND": "noninteractive", **variables}
    )
