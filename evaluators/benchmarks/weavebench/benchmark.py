"""WeaveBench: tasks that each need both a desktop and a shell, graded by a judge that uses tools."""

import asyncio
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from evaluators.benchmarks.benchmark import Collected, Dataset, Item
from evaluators.benchmarks.hub import HubBenchmark, Snapshot
from evaluators.benchmarks.weavebench.case import REFERENCE, RESULTS
from evaluators.benchmarks.weavebench.judge import JudgeSandbox, WeaveBenchJudge
from evaluators.benchmarks.weavebench.task_file import TaskFile, parse_task_file
from evaluators.benchmarks.weavebench.workspace import (
    VARIABLES_FILE,
    WORKSPACE,
    fill_workspace,
    gather_deliverables,
)
from evaluators.scoring.grader import Key
from harness_core.cache import cached
from harness_core.digests import digest
from harness_core.episode import Episode
from harness_core.errors import BadInput
from harness_core.prompts import Prompt
from harness_core.sandboxes.folders import folder_digest
from harness_core.sandboxes.sandbox import Environment, Machine, Mount, Sandbox, SandboxBackend
from harness_core.sandboxes.screen.check import check_desktop
from harness_core.secrets import keep_secret
from harness_core.settings import UserPath
from harness_core.task import Task

_RULES = Prompt(__file__, "rules.md")
_DISK = "vm/Ubuntu.qcow2"
# Grows the root partition to fill the disk, because warm-up scripts install whole applications.
_GROW_ROOT = """
[ "$(findmnt -no SOURCE /)" = /dev/sda3 ] && [ ! -e /dev/sda4 ] || exit
echo ,+ | sfdisk --no-reread -N 3 /dev/sda; partx --update /dev/sda; resize2fs /dev/sda3
"""
_OWN_JUDGE = "The WeaveBench judge follows the published rubric, but with harnessgrid's own prompt and tools."


class WeaveBench(HubBenchmark):
    incidental = HubBenchmark.incidental | {"vm_disk", "judge_sandbox", "warmup_seconds"}
    world = "desktop"
    repository = "wanlilll/WeaveBench"

    default_budget: str = "weavebench"
    default_sandbox: str | None = "desktop_vm"
    # The commit, branch or tag of the data set. The default is the one that the paper used.
    revision: str = "cd887bf5ee0e70faa4b250f2cd192bcc1de164ea"
    # The VM's `.qcow2` file, which is never downloaded for you. `null` looks for `vm/Ubuntu.qcow2` in
    # `data_dir`, and then in the Hugging Face cache.
    vm_disk: UserPath | None = None
    # The sandbox in which the judge inspects the deliverables: `bubblewrap` or `docker`.
    judge_sandbox: JudgeSandbox = "bubblewrap"
    # The time limit, in seconds, of a task's `Warmup` script.
    warmup_seconds: PositiveFloat = 1800

    @cached_property
    def environment(self) -> Environment:
        download = f"hf download {self.repository} {_DISK} --repo-type dataset --revision {self.revision}"
        how_to_get = f"Run `{download}` (28.5 GB), or set benchmark.vm_disk."
        machine = Machine(self._disk(), how_to_get, password="password", boot_script=_GROW_ROOT)
        return Environment(
            workdir=WORKSPACE, desktop=True, network=True, cpus=4, memory_mb=4096, machine=machine
        )

    def snapshot(self) -> Snapshot:
        return self.fetch("tasks/*")

    def load(self) -> Dataset:
        snapshot = self.snapshot()
        files = snapshot.files("tasks/*/*_task_*.md")
        tasks = snapshot.folder / "tasks"
        if files[0].is_symlink():
            tasks = _without_links(tasks)
        items = [
            self._item(tasks, tasks / file.parent.name / file.name) for file in files if file.name[0] != "."
        ]
        if twice := [name for name, count in Counter(item.task.id for item in items).items() if count > 1]:
            raise BadInput(f"Two task files in {snapshot.folder} have the id '{twice[0]}'. Change one.")
        bare = [item.task.id for item in items if not item.problem and item.private["workspace"] is None]
        notes = [_OWN_JUDGE]
        if bare:
            notes.append(f"These tasks have no workspace folder, and start with no files: {', '.join(bare)}.")
        return Dataset(items, snapshot.checksums(), tuple(notes))

    def make_grader(self) -> WeaveBenchJudge:
        return WeaveBenchJudge(sandbox=self.judge_sandbox)

    def check_machine(self) -> None:
        try:
            self.make_grader().backend.check_machine()
        except BadInput as error:
            raise BadInput(f"The judge's sandbox, which benchmark.judge_sandbox chooses: {error}") from None

    def check_sandbox(self, backend: SandboxBackend) -> None:
        check_desktop(backend, self.environment)

    def open_sandbox(
        self, item: Item, backend: SandboxBackend, mounts: Sequence[Mount]
    ) -> AbstractAsyncContextManager[Sandbox]:
        assert item.environment is not None
        variables = {"BASH_ENV": VARIABLES_FILE}
        for name in set(item.private["task_file"].host_variables) & set(backend.pass_env) & set(os.environ):
            variables[name] = os.environ[name]
            keep_secret(variables[name])
        return backend.open(replace(item.environment, variables=variables), mounts)

    async def prepare(self, item: Item, episode: Episode, phase: int) -> None:
        assert episode.sandbox is not None
        task: TaskFile = item.private["task_file"]
        if steps := task.front_matter.max_steps:
            episode.budget = episode.budget.model_copy(
                update={"turns": min(steps, episode.budget.turns or steps)}
            )
        await fill_workspace(episode.sandbox, task, item.private["workspace"], self.warmup_seconds)

    async def collect(
        self, item: Item, episode: Episode, phase: int, earlier: dict[str, Any], artifacts: Path
    ) -> Collected:
        assert episode.sandbox is not None
        remarks = await gather_deliverables(episode.sandbox, artifacts / RESULTS)
        # The judge's reference files are stored too, so that grading again needs no data set.
        (artifacts / REFERENCE).mkdir()
        if (workspace := item.private["workspace"]) and (workspace / REFERENCE).is_dir():
            await asyncio.to_thread(_copy_files, workspace / REFERENCE, artifacts / REFERENCE)
        return Collected({"remarks": remarks})

    def _item(self, tasks: Path, file: Path) -> Item:
        domain = file.parent.name
        try:
            text = file.read_text(encoding="utf-8-sig")
            task = parse_task_file(text)
        except (OSError, ValueError) as error:
            return Item(Task(file.stem, ""), categories={"domain": domain}, problem=f"{file.name}: {error}")
        name = task.front_matter.id or file.stem
        workspace = _workspace(tasks, domain, name, task.workspace_path)
        setup = [task.warmup, task.assignments, task.host_variables, task.front_matter.max_steps]
        return Item(
            Task(name, task.prompt, _RULES.render(workspace=WORKSPACE, machine=self.environment.machine)),
            Key(extra={"task_file": text}),
            environment=self.environment,
            content=digest([setup, workspace and folder_digest(workspace)]),
            categories={"domain": domain},
            private={"task_file": task, "workspace": workspace},
        )

    def _disk(self) -> Path | None:
        if self.vm_disk:
            return self.vm_disk
        if self.data_dir and (self.data_dir / _DISK).is_file():
            return self.data_dir / _DISK
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.repository, _DISK, revision=self.revision, repo_type="dataset")
        return Path(found) if isinstance(found, str) else None


class WeaveBenchSample(WeaveBench):
    """Two tasks of our own in the same format, or a user's in `data_dir`, which need a screen but no VM."""

    default_sandbox: str | None = "bubblewrap"

    @cached_property
    def environment(self) -> Environment:
        return Environment(workdir=WORKSPACE, desktop=True)

    def snapshot(self) -> Snapshot:
        return (
            super().snapshot()
            if self.data_dir
            else Snapshot(self.name, Path(__file__).with_name("sample"), None)
        )

    def check_sandbox(self, backend: SandboxBackend) -> None:
        probe = (
            "python3 -c 'import tkinter' 2>&- || { echo its windows need the package python3-tk; exit 1; }"
        )
        check_desktop(backend, self.environment, "true" if self.data_dir else probe)


def _workspace(tasks: Path, domain: str, task_id: str, declared: str) -> Path | None:
    """Finds a task's workspace. A declared path must lie within the data set's `workspace` folder."""
    root = (tasks / "workspace").resolve()
    folders = [root / domain / task_id.removeprefix(f"{domain}_"), tasks / declared, tasks.parent / declared]
    return next((path for path in map(Path.resolve, folders) if root in path.parents and path.is_dir()), None)


def _without_links(folder: Path) -> Path:
    """Copies a folder out of the Hugging Face cache, whose symbolic links would break inside a sandbox."""
    files = [(str(path), path.stat()) for path in sorted(folder.rglob("*")) if path.is_file()]
    state = digest([(name, stat.st_size, stat.st_mtime_ns) for name, stat in files])
    return cached(f"weavebench/{state}", lambda copy: shutil.copytree(folder, copy / "tasks")) / "tasks"


def _copy_files(source: Path, target: Path) -> None:
    """Copies regular files only, and without the permissions of a read-only data set."""
    for path in source.rglob("*"):
        if path.is_file() and not path.is_symlink():
            (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
