"""A WeaveBench task's workspace: filled and warmed up before the agent, and gathered after it."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from shlex import quote

from evaluators.benchmarks.weavebench.task_file import TaskFile
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.folders import download, upload
from harness_core.sandboxes.sandbox import ROOT, STEP_SECONDS, Sandbox, TooLarge
from harness_core.sandboxes.screen.desktop import Desktop

WORKSPACE = "/tmp_workspace"
# Each command's bash reads this first, as BASH_ENV, so a task's variables may refer to others such as $PATH.
VARIABLES_FILE = "/tmp/.task-variables"

# The benchmark's own limits on deliverables. If either is exceeded, none are kept.
_MOST_FILES = 2000
_MOST_BYTES = 2**30

_EMPTY = f'cd {WORKSPACE} && find . -mindepth 1 -delete && chown "${{SUDO_UID:-$UID}}" .'
# In the published VM, Chrome's package source has a stale key, and an updater holds apt's locks at first.
_READY_APT = """
rm -f /etc/apt/sources.list.d/google-chrome.list
for _ in {1..60}; do
    fuser -s /var/lib/apt/lists/lock /var/lib/dpkg/lock{,-frontend} 2>&- || break; sleep 2
done
"""
# Many prompts ask for files in the workspace itself, so this moves those into results/ too. As in the
# benchmark, it skips scratch and cache folders, and folders of over 500 files.
_GATHER = rf"""
mkdir -p {WORKSPACE} && cd {WORKSPACE} || exit 0
[ -d results ] && [ ! -L results ] || {{ rm -f results; mkdir results; }}
shopt -s dotglob nullglob
for name in *; do
    case $name in
        results | gt | input | staging | _eval | tmp | logs | .cache | .ipynb_checkpoints | .openclaw) ;;
        .env | .bashrc | .profile | README.md | AGENTS.md | CLAUDE.md) ;;
        *) [ -e "results/$name" ] ||
            {{ [ -d "$name" ] && [ "$(find "./$name" -type f | head -501 | wc -l)" -gt 500 ]; }} ||
            {{ [ -f "$name" ] && ((files++ > {_MOST_FILES})) && break; mv -- "$name" results/; }} ;;
    esac
done 2>/dev/null
# Installed packages and version history are no deliverables, and would crowd out those that are.
discard_tooling() {{
    local folder
    for folder in "$1"/*/; do
        folder=${{folder%/}}
        [ -L "$folder" ] && continue
        case ${{folder##*/}} in
            .git | .venv | venv | __pycache__ | node_modules) rm -rf -- "$folder" ;;
            *) discard_tooling "$folder" ;;
        esac
    done
}}
discard_tooling results 2>/dev/null
find results -type f -printf '%s %P\0' 2>/dev/null | head -z -n {_MOST_FILES + 1}
"""


async def fill_workspace(
    sandbox: Sandbox, task: TaskFile, source: Path | None, warmup_seconds: float
) -> None:
    await _must(sandbox, "emptying the workspace", _EMPTY, STEP_SECONDS)
    await sandbox.run(f"mkdir {WORKSPACE}/tmp", seconds=STEP_SECONDS)
    for name, target in (("exec", WORKSPACE), ("tmp", f"{WORKSPACE}/tmp")):
        if source and (source / name).is_dir():
            await upload(sandbox, source / name, target)
    exports = "".join(f"eval export {quote(line)} 2>/dev/null\n" for line in task.assignments)
    await sandbox.write(VARIABLES_FILE, f"{exports}unset BASH_ENV\n".encode())
    if task.warmup:
        prelude = f"{_READY_APT}export DEBIAN_FRONTEND=noninteractive; set -e\n"
        await _must(sandbox, "the task's warm-up", prelude + without_conda(task.warmup), warmup_seconds)
        assert isinstance(sandbox.desktop, Desktop)
        await sandbox.desktop.check()


def without_conda(warmup: str) -> str:
    """Replaces the paths of a conda environment that some warm-up scripts name, but the VM does not have."""
    return re.sub(r"(?:~|/root)/miniconda3/envs/eval/bin/(pip|python)3?", r"\g<1>3", warmup)


async def gather_deliverables(sandbox: Sandbox, folder: Path) -> list[str]:
    """Saves the deliverables in `folder`. Returns remarks for the judge on any that could not be saved."""
    folder.mkdir(parents=True)
    # Remove the variables file first: the agent may have edited it in a way that breaks every command.
    await sandbox.run(f"rm -rf {VARIABLES_FILE}", seconds=STEP_SECONDS, variables={"BASH_ENV": ""}, user=ROOT)
    listing = await _must(sandbox, "gathering the deliverables", _GATHER, STEP_SECONDS)
    files = re.findall(r"(\d+) ([^\0]+)\0", listing)
    if len(files) > _MOST_FILES or sum(int(size) for size, _ in files) > _MOST_BYTES:
        return [f"results/ is empty because the agent left more than {_MOST_FILES:,} files or 1 GB."]
    with suppress(TooLarge):
        await download(sandbox, f"{WORKSPACE}/results", folder, user=ROOT)
        return []
    shutil.rmtree(folder)
    folder.mkdir()
    too_large = []
    for _, name in files:
        target = folder / name
        # The listing comes from the agent's machine, so its paths cannot be trusted.
        if not target.resolve().is_relative_to(folder.resolve()):
            continue
        try:
            await download(sandbox, f"{WORKSPACE}/results/{name}", target.parent, user=ROOT)
        except TooLarge:
            target.unlink(missing_ok=True)
            too_large.append(name)
    return [f"The agent left these files too, which were too large to keep: {too_large}"] if too_large else []


async def _must(sandbox: Sandbox, step: str, script: str, seconds: float) -> str:
    done = await sandbox.run(script, seconds=seconds, user=ROOT)
    if done.exit_code != 0:
        ending = (
            f"took over {seconds:g} seconds"
            if done.exit_code is None
            else f"ended with status {done.exit_code}"
        )
        raise Ended(Outcome.SANDBOX_ERROR, f"{step} {ending}: {done.output[-1000:].strip()}")
    return done.output
