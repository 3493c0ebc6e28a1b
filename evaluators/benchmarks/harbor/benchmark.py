"""Runs tasks in Harbor's format, such as Terminal-Bench, with the steps and limits of Harbor's own runner."""

import filecmp
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import PositiveFloat, PositiveInt, model_validator

from evaluators.benchmarks.benchmark import Benchmark, Collected, Dataset, Item
from evaluators.benchmarks.harbor.grader import RewardGrader
from evaluators.benchmarks.harbor.oracle import offer_solution
from evaluators.benchmarks.harbor.programs import changed_programs, remember_programs
from evaluators.benchmarks.harbor.release import COMMIT, TASKS, is_release, release_folder
from evaluators.benchmarks.harbor.repository import checkout, clean_commit
from evaluators.benchmarks.harbor.skills import describe_skills
from evaluators.benchmarks.harbor.steps import MAKE_LOGS, set_up_step, solve, wait_until_healthy
from evaluators.benchmarks.harbor.task_format import (
    HarborTask,
    fill_variables,
    read_task,
)
from evaluators.benchmarks.harbor.verifier import VerifierResult, verify
from harness_core.digests import digest
from harness_core.episode import Episode
from harness_core.errors import BadInput
from harness_core.harnesses.harness import Uses
from harness_core.outcomes import Ended
from harness_core.sandboxes.docker.compose_file import read_compose
from harness_core.sandboxes.folders import folder_digest, upload
from harness_core.sandboxes.sandbox import (
    ROOT,
    STEP_SECONDS,
    Environment,
    Mount,
    Sandbox,
    SandboxBackend,
)
from harness_core.secrets import redact
from harness_core.settings import UserPath
from harness_core.task import Task, World

_FORMAT = "The machine's state when you finish is what counts. Your final answer is only a short note."
_MINI = Path(__file__).with_name("terminal-mini")


class Harbor(Benchmark):
    """Any tasks in Harbor's format."""

    incidental = Benchmark.incidental | {"data_dir", "repository", "revision"}
    world: ClassVar[World] = "shell"

    default_budget: str = "task_time"
    default_sandbox: str | None = "docker"
    # One task's folder, a folder of tasks, or a folder that holds `tasks/`. With `null`, `harbor` needs
    # `repository`, and `terminal_bench` downloads its tasks.
    data_dir: UserPath | None = None
    # The URL of a git repository of tasks, in place of `data_dir`.
    repository: str | None = None
    # The commit, branch or tag of `repository`; `null` takes its default branch. Each revision is fetched
    # only once, so name a commit.
    revision: str | None = None
    # The folder within `repository` or `data_dir` that holds the tasks.
    subfolder: str = ""
    # The number of CPUs for every task, which makes the score unofficial. `null` keeps each task's own limit.
    cpus: PositiveFloat | None = None
    # The memory for every task, in MB, which makes the score unofficial. `null` keeps each task's own limit.
    memory_mb: PositiveInt | None = None
    # Multiplies the time limits of the agent, the verifier and the build. Any value but 1 makes the score
    # unofficial.
    time_factor: PositiveFloat = 1

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_tasks(cls, data: Any) -> Any:
        """Adds the folder's name to `harbor`, since tables tell benchmarks apart by name."""
        source = isinstance(data, dict) and (data.get("repository") or data.get("data_dir"))
        if not source or data.get("name") != "harbor":
            return data
        place = Path(str(source)).resolve()
        name = (place.parent if place.name == "tasks" else place).name.removesuffix(".git")
        return data | {"name": f"harbor:{name}"}

    def load(self) -> Dataset:
        source = self._source()
        items = [self._item(folder) for folder in _task_folders(source / self.subfolder)]
        checksums = {item.task.id: item.content for item in items}
        if self.repository:
            checksums["revision"] = clean_commit(source) or "changed in the cache"
        departures = [
            f"benchmark.{key} is {getattr(self, key):g}, which replaces the tasks' own limits"
            for key in ("cpus", "memory_mb", "time_factor")
            if getattr(self, key) != Harbor.model_fields[key].default
        ]
        return Dataset(items, checksums, departures=tuple(departures))

    def check_paths(self) -> None:
        if bool(self.repository) == bool(self.data_dir):
            raise BadInput(
                "Set either benchmark.data_dir to a folder of tasks, or benchmark.repository to a git URL."
            )
        super().check_paths()

    def _source(self) -> Path:
        self.check_paths()
        return self.data_dir or checkout(str(self.repository), self.revision)

    def _read(self, folder: Path) -> HarborTask:
        return read_task(folder).with_limits(self.cpus, self.memory_mb, self.time_factor)

    def _item(self, folder: Path) -> Item:
        try:
            task = self._read(folder)
            if task.compose_file:
                read_compose(task.compose_file, task.compose_variables())
        except BadInput as error:
            return Item(Task(folder.name, ""), problem=str(error))
        file = task.file
        inputs = {path.name: folder_digest(path) for path in (folder / "environment", folder / "tests")}
        for step in file.steps:
            place = folder / "steps" / step.name
            inputs |= {f"{step.name}/{name}": folder_digest(place / name) for name in ("tests", "workdir")}
        # `${NAME}` templates are hashed unexpanded, so that no value from the host enters an episode id.
        settings = file.model_dump(mode="json", exclude_defaults=True, exclude={"metadata", "solution"})
        solutions = [folder_digest(place) for step in task.steps for place in task.folders(step, "solution")]
        unsupported = task.unsupported()
        return Item(
            _task(task, 0),
            environment=task.environment,
            content=digest([settings, inputs, task.instructions]),
            solution=digest([solutions, file.solution.env]),
            categories={
                key: str(file.metadata[key]) for key in ("difficulty", "category") if key in file.metadata
            },
            private={"task": task},
            problem=unsupported and f"it needs {unsupported}, which harnessgrid does not support.",
        )

    def make_grader(self) -> RewardGrader:
        return RewardGrader()

    def check_task(self, item: Item, backend: SandboxBackend, uses: Uses) -> None:
        task: HarborTask = item.private["task"]
        scripts, tables = [("tests", "test.sh")], [task.file.environment.env]
        if "solution" in uses:
            scripts.append(("solution", "solve.sh"))
            tables.append(task.file.solution.env)
        for step in task.steps:
            for folder, name in scripts:
                if not (script := task.script(step, folder, name)):
                    raise BadInput(f"it has no {folder}/{name}.")
                if script.read_bytes().partition(b"\n")[0].endswith(b"\r"):
                    raise BadInput(
                        f"{script} has Windows line endings, which bash cannot run. Save it with LF."
                    )
            tables.append(step.verifier.env)
        for table in tables:
            fill_variables(table, backend.pass_env)
        for server in task.file.environment.mcp_servers:
            server.server(backend.pass_env)
        if task.compose_file:
            unset: set[str] = set()
            read_compose(task.compose_file, _environment(task, backend).compose_variables, unset)
            fill_variables({name: f"${{{name}}}" for name in sorted(unset)}, backend.pass_env)

    @asynccontextmanager
    async def open_sandbox(
        self, item: Item, backend: SandboxBackend, mounts: Sequence[Mount]
    ) -> AsyncIterator[Sandbox]:
        task: HarborTask = item.private["task"]
        backend = backend.hiding(task.folder, task.folder.parent)
        async with backend.open(_environment(task, backend), mounts) as sandbox:
            sandbox.opened_by = backend
            sandbox.mcp_servers = tuple(
                each.server(backend.pass_env) for each in task.file.environment.mcp_servers
            )
            await sandbox.run(MAKE_LOGS, seconds=STEP_SECONDS, user=ROOT)
            if (task.folder / "environment").is_dir() and not (task.has_dockerfile or task.compose_file):
                await upload(sandbox, task.folder / "environment", sandbox.workdir, user=ROOT)
                if not task.needs_its_image:
                    await sandbox.run("rm Dockerfile", seconds=STEP_SECONDS, user=ROOT)
            await wait_until_healthy(sandbox, task.file.environment.healthcheck)
            yield sandbox

    async def prepare(self, item: Item, episode: Episode, phase: int) -> None:
        task: HarborTask = item.private["task"]
        sandbox, step = episode.sandbox, task.steps[phase]
        assert sandbox is not None
        await set_up_step(sandbox, task, phase)
        episode.task = _task(task, phase)
        if (folder := task.file.environment.skills_dir) and (
            skills := await describe_skills(sandbox, folder)
        ):
            episode.task = replace(episode.task, question=f"{episode.task.question.rstrip()}\n\n{skills}")
        if sandbox.remarks and not phase:
            episode.note("sandbox", remarks=list(sandbox.remarks))
        await remember_programs(sandbox, task)
        offer_solution(sandbox, partial(solve, task, step))

    async def collect(
        self, item: Item, episode: Episode, phase: int, earlier: dict[str, Any], artifacts: Path
    ) -> Collected:
        task: HarborTask = item.private["task"]
        sandbox, step = episode.sandbox, task.steps[phase]
        assert sandbox is not None
        programs = await changed_programs(sandbox, task)
        verdict, failure = await self._verdict(item, sandbox, phase, artifacts / step.name)
        rewards = verdict.rewards
        may_go_on = all(name in rewards and rewards[name] >= least for name, least in step.min_reward.items())
        data = {
            "rewards": [*earlier.get("rewards", ()), rewards],
            "strategy": task.file.multi_step_reward_strategy,
            "broken_verifier": failure,
            "remarks": [*earlier.get("remarks", ()), *filter(None, [verdict.remark])],
            "departures": list(sandbox.remarks),
            "images": list(sandbox.image_ids),
            "changed_programs": sorted({*earlier.get("changed_programs", ()), *programs}),
        }
        return Collected(data, has_next_phase=may_go_on and not failure and phase + 1 < len(task.steps))

    async def _verdict(
        self, item: Item, sandbox: Sandbox, phase: int, artifacts: Path
    ) -> tuple[VerifierResult, str | None]:
        """Returns the verdict and, if the agent broke the verifier, how it failed.

        A failed verifier normally counts as missing data, which is run again. That would give another try to
        an agent that broke it. So if the verifier works on an untouched machine and then fails again on the
        agent's, the score is 0.
        """
        task: HarborTask = item.private["task"]
        untouched = None
        try:
            verdict = await verify(sandbox, task, task.steps[phase], artifacts)
        except Ended:
            if not await sandbox.is_running():
                raise
            if not (untouched := await self._untouched_verdict(item, sandbox.opened_by, phase)):
                raise
            try:
                verdict = await verify(sandbox, task, task.steps[phase], artifacts)
            except Ended as failure:
                if not await sandbox.is_running():
                    raise
                return VerifierResult(dict.fromkeys(untouched.rewards, 0)), redact(failure.reason)
        if verdict.suspect_scripts and any(verdict.rewards.values()):
            untouched = untouched or await self._untouched_verdict(item, sandbox.opened_by, phase)
            if altered := verdict.suspect_scripts - (untouched.altered_scripts if untouched else set()):
                return verdict.voided(f"the agent changed or planted /tests/{min(altered)}"), None
        return verdict, None

    async def _untouched_verdict(
        self, item: Item, backend: SandboxBackend, phase: int
    ) -> VerifierResult | None:
        """Runs the verifier on a machine that no agent has touched. Returns `None` if it fails there."""
        task: HarborTask = item.private["task"]
        with suppress(Ended), tempfile.TemporaryDirectory() as unwanted:
            async with self.open_sandbox(item, backend, ()) as untouched:
                for each in range(phase + 1):
                    await set_up_step(untouched, task, each)
                return await verify(untouched, task, task.steps[phase], Path(unwanted))
        return None


class TerminalBench(Harbor):
    """Terminal-Bench 2.1. It is downloaded unless `data_dir` names a copy."""

    def load(self) -> Dataset:
        dataset = super().load()
        if not (self.data_dir or self.repository):
            return replace(dataset, checksums={"revision": COMMIT})
        if is_release([item.private["task"].folder for item in dataset.items if item.private]):
            return dataset
        other = f"these are not the {TASKS} tasks of Terminal-Bench 2.1; benchmark=harbor runs any others"
        return replace(dataset, departures=(other, *dataset.departures))

    def check_paths(self) -> None:
        if self.data_dir or self.repository:
            super().check_paths()

    def _source(self) -> Path:
        return super()._source() if self.data_dir or self.repository else release_folder()


class TerminalMini(Harbor):
    """Four small tasks that ship with harnessgrid, and need no image and no network."""

    default_sandbox: str | None = None
    data_dir: UserPath | None = _MINI

    def _read(self, folder: Path) -> HarborTask:
        """Skips building the shipped Dockerfile, which only Harbor needs."""
        ours, given = (place / "environment/Dockerfile" for place in (_MINI / "serve-stock", folder))
        return replace(
            super()._read(folder), needs_its_image=not (given.is_file() and filecmp.cmp(ours, given))
        )


def _task_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise BadInput(f"benchmark.data_dir: there is no folder {folder}.")
    for pattern in ("task.toml", "*/task.toml", "tasks/*/task.toml"):
        if files := sorted(folder.resolve().glob(pattern)):
            return [file.parent for file in files]
    older = " Its tasks are in the format of Terminal-Bench 1." * any(folder.glob("*/task.yaml"))
    raise BadInput(
        f"benchmark.data_dir: {folder} holds no task folder. A task folder has a task.toml.{older}"
    )


def _environment(task: HarborTask, backend: SandboxBackend) -> Environment:
    variables = fill_variables(task.file.environment.env, backend.pass_env)
    for_compose = variables | task.compose_variables(backend.pass_env) if task.compose_file else {}
    return replace(task.environment, variables=variables, compose_variables=for_compose)


def _task(task: HarborTask, phase: int) -> Task:
    return Task(task.folder.name, task.instructions[phase], _FORMAT, task.steps[phase].agent.timeout_sec)
