"""The real agent CLIs, from the npm prefix that HARNESSGRID_TEST_CLIS names."""

import os
from pathlib import Path

import yaml

from tests.support.machine import ROOT, lacking, require_program

COMMANDS = ("codex", "claude")


def hide_other_clis(folder):
    """Puts the tests' own CLIs first on PATH, or else stand-ins, so that no test runs a developer's."""
    for command in COMMANDS:
        (folder / command).write_text("#!/bin/sh\nexit 1\n")
        (folder / command).chmod(0o755)
    prefix = os.environ.get("HARNESSGRID_TEST_CLIS")
    ours = [str(Path(prefix).absolute() / "node_modules" / ".bin")] if prefix else []
    os.environ["PATH"] = os.pathsep.join([*ours, str(folder), os.environ["PATH"]])


def require_clis():
    if not os.environ.get("HARNESSGRID_TEST_CLIS"):
        lacking("needs HARNESSGRID_TEST_CLIS, an npm prefix with Codex and Claude Code")


def require_installer():
    """Installing an agent downloads it, so these tests are as optional as those of the other CLIs."""
    require_clis()
    require_program("micromamba")


def shell_call(offered, command):
    """The name and arguments that run a command with whichever shell tool is offered."""
    if "exec_command" in offered:
        return "exec_command", {"cmd": command}
    return next((name for name in ("Bash", "bash") if name in offered), "shell"), {"command": command}


def install_shipped_agents():
    from harnessgrid import Command

    for name in ("mini_swe_agent", "opencode"):
        option = yaml.safe_load((ROOT / f"conf/harness/{name}.yaml").read_text())
        agent = Command(name=name, command="true", install=option["install"], needs=option.get("needs", ()))
        agent.check_machine()
        assert not agent.faults(), agent.faults()


if __name__ == "__main__":
    install_shipped_agents()
