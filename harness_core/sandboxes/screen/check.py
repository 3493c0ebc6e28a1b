"""Finds out before a run whether a back end can give a benchmark its desktop."""

import asyncio

from harness_core.errors import BadInput
from harness_core.outcomes import Ended
from harness_core.sandboxes.desktop_vm.backend import DesktopVm
from harness_core.sandboxes.sandbox import STEP_SECONDS, Environment, SandboxBackend


def check_desktop(backend: SandboxBackend, environment: Environment, probe: str = "true") -> None:
    """Raises `BadInput`. `probe` is a command that fails, saying why, if the tasks' programs are missing."""
    if isinstance(backend, DesktopVm):  # It takes minutes to start.
        backend.check_disk(environment.machine)
    elif problem := asyncio.run(_problem(backend, environment, probe)):
        raise BadInput(f"sandbox={backend.name} has no working desktop: {problem}")


async def _problem(backend: SandboxBackend, environment: Environment, probe: str) -> str | None:
    try:
        async with backend.open(environment) as sandbox:
            done = await sandbox.run(probe, seconds=STEP_SECONDS)
    except Ended as ended:
        return ended.reason
    except OSError as error:
        return str(error)
    return done.output.strip() if done.exit_code != 0 else None
