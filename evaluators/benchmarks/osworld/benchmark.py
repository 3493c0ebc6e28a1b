"""OSWorld 2.0. Its tasks are gated Python code, so the user's checkout sets them up and evaluates them."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import orjson
from pydantic import NonNegativeFloat

from evaluators.benchmarks.benchmark import Benchmark, Collected, Dataset, Item
from evaluators.benchmarks.osworld.checkout import Bridge, Checkout
from evaluators.benchmarks.osworld.judge import NO_JUDGE, ask_judge
from evaluators.benchmarks.osworld.release import (
    ASSETS_VARIABLE,
    GET_THE_DISK,
    GET_THE_TASKS,
    TAG,
    unverified_parts,
)
from evaluators.scoring.grader import Grade, Grader, Submission
from harness_core.backbones.backbone import Backbone
from harness_core.digests import digest, file_checksum
from harness_core.episode import Episode, Used
from harness_core.errors import BadInput
from harness_core.harnesses.harness import Uses
from harness_core.outcomes import Ended, Outcome
from harness_core.prompts import Prompt
from harness_core.sandboxes.desktop_vm.backend import DesktopVm
from harness_core.sandboxes.desktop_vm.sandbox import VmSandbox
from harness_core.sandboxes.sandbox import (
    ROOT,
    STEP_SECONDS,
    Environment,
    Machine,
    Mount,
    Sandbox,
    SandboxBackend,
)
from harness_core.settings import UserPath
from harness_core.task import Task

_RULES = Prompt(__file__, "rules.md")
_TASK_LIST = "evaluation_examples/test_v2.json"
_TASK_FOLDER = "evaluation_examples/task_class"
# Where the checkout's own Docker provider keeps the VM's disk.
_DISK = "docker_vm_data/osworld-v2-ubuntu-x86.qcow2"
_PASSWORD = "osworld-public-evaluation"
_DISK_GB = 32
_FULL_SCORE = 0.999
# An agent creates this file to take OSWorld's FAIL action. Unlike a tool, that works in every harness.
_GAVE_UP = "/tmp/task-is-impossible"
_NOBODY_ANSWERS = "The user has nothing to add. Go on with what you know, and ask no more."
_SHELL = (
    "On OSWorld, harnesses have a shell as well as the screen, which its official protocol does not give."
)

_bridges: dict[Sandbox, Bridge] = {}


class OSWorldGrader(Grader):
    @property
    def label(self) -> str:
        return "OSWorld's evaluators"

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("binary", "partial")

    def grade(self, submission: Submission) -> Grade:
        scores = [phase["score"] for phase in submission.collected["phases"]]
        total = round(min(max(sum(scores), 0.0), 1.0), 4)
        reason = " + ".join(f"{score:g}" for score in scores)
        return Grade({"binary": float(total >= _FULL_SCORE), "partial": total}, reason)


class OSWorld(Benchmark):
    incidental = Benchmark.incidental | {"data_dir", "python", "vm_disk", "settle_seconds"}
    world = "desktop"
    gated = True

    default_budget: str = "osworld"
    default_sandbox: str | None = "desktop_vm"
    # Your checkout of `xlang-ai/OSWorld-V2`, with its tasks downloaded. Required.
    data_dir: UserPath | None = None
    # The Python that runs the checkout's code. `null` means `.venv/bin/python` in the checkout.
    python: UserPath | None = None
    # The VM's `.qcow2` file, which is never downloaded for you. `null` looks in the checkout's
    # `docker_vm_data/`.
    vm_disk: UserPath | None = None
    # Whether tasks that ask for a web proxy use the one set up in the checkout, as the official runner does.
    proxy: bool = False
    # Seconds to wait between a task's setup and the agent's start. The default is the official runner's.
    settle_seconds: NonNegativeFloat = 60
    # Filled in from the run's `judge`; do not set it here. OSWorld's evaluators and simulated user call it
    # during the episode, because they need the live VM.
    judge: Backbone | None = None

    def with_judges(self, judges: Sequence[Backbone]) -> Self:
        if len(judges) > 1 or any(judge.sees_images is False for judge in judges):
            raise BadInput(
                f"{self.name} needs a single judge that can see images. Set judge to one such model."
            )
        return self.model_copy(update={"judge": judges[0]}) if judges else self

    @property
    def backbones(self) -> list[Backbone]:
        return [self.judge] if self.judge else []

    @cached_property
    def checkout(self) -> Checkout:
        if not self.data_dir or not (self.data_dir / _TASK_LIST).is_file():
            raise BadInput(
                "Access: set benchmark.data_dir to a checkout of github.com/xlang-ai/OSWorld-V2 at the tag "
                f"{TAG}, which has {_TASK_LIST}, and run `uv sync` there. {GET_THE_TASKS}"
            )
        python = self.python or self.data_dir / ".venv/bin/python"
        problems = []
        if not (python.is_file() and os.access(python, os.X_OK)):
            problems.append(
                f"Python: there is no {python}. Run `uv sync` in the checkout, or set benchmark.python."
            )
        if not any((self.data_dir / _TASK_FOLDER).glob("task_*.py")):
            problems.append(f"Access: {self.data_dir / _TASK_FOLDER} holds no tasks. {GET_THE_TASKS}")
        if problems:
            raise BadInput("\n".join(problems))
        return Checkout(self.data_dir, python)

    def load(self) -> Dataset:
        folder = self.checkout.folder
        try:
            names = [str(name) for name in orjson.loads((folder / _TASK_LIST).read_bytes())["tasks"]]
        except (ValueError, LookupError, TypeError):
            raise BadInput(f"{folder / _TASK_LIST} is not OSWorld 2.0's list of tasks.") from None
        assets = self.checkout.variables[ASSETS_VARIABLE]
        departures = unverified_parts(folder, list(map(self._file, names)), assets, self._machine().disk)
        # The code that all tasks share can change any score.
        shared = [*(folder / "desktop_env").rglob("*.py"), *(folder / _TASK_FOLDER).rglob("*.py")]
        own = set(map(self._file, names))
        code = digest(
            {str(path.relative_to(folder)): file_checksum(path) for path in shared if path not in own}
        )
        items = asyncio.run(self._items(names, code))
        notes = [_SHELL]
        if self.judge:
            notes.append(
                f"OSWorld's evaluators and simulated user called {self.judge.name}, as the role 'judge'."
            )
        if not self.proxy and (count := sum(bool(item.private.get("proxy")) for item in items)):
            departures.append(
                f"benchmark.proxy is off, although {count} of OSWorld's tasks ask for a web proxy"
            )
        return Dataset(items, {"evaluation code": code}, tuple(notes), departures=tuple(departures))

    def make_grader(self) -> OSWorldGrader:
        return OSWorldGrader()

    def check_machine(self) -> None:
        async def imports() -> None:
            async with self.checkout.bridge() as bridge:
                await bridge.call("import_itself")

        try:
            asyncio.run(imports())
        except Ended as ended:
            raise BadInput(f"{ended.reason}. Run `uv sync` in the checkout.") from None

    def check_task(self, item: Item, backend: SandboxBackend, uses: Uses) -> None:
        if item.private["judged"] and not self.judge:
            raise BadInput(NO_JUDGE)

    def check_sandbox(self, backend: SandboxBackend) -> None:
        if not isinstance(backend, DesktopVm):
            raise BadInput("OSWorld's tasks only work in OSWorld's own VM. Use sandbox=desktop_vm.")
        backend.check_disk(self._machine())

    @asynccontextmanager
    async def open_sandbox(
        self, item: Item, backend: SandboxBackend, mounts: Sequence[Mount]
    ) -> AsyncIterator[Sandbox]:
        async with super().open_sandbox(item, backend, mounts) as sandbox, self.checkout.bridge() as bridge:
            _bridges[sandbox] = bridge
            try:
                yield sandbox
            finally:
                del _bridges[sandbox]

    async def prepare(self, item: Item, episode: Episode, phase: int) -> None:
        sandbox = episode.sandbox
        assert isinstance(sandbox, VmSandbox)
        bridge = _bridges[sandbox]
        await sandbox.run(f"rm -rf {_GAVE_UP}", seconds=STEP_SECONDS, user=ROOT)
        if phase == 0:
            bridge.ask_model = partial(ask_judge, episode, self.judge)
            url = urlsplit(sandbox.client.url)
            address = [url.hostname, url.port, *(sandbox.ports[use] for use in ("chromium", "vnc", "vlc"))]
            await bridge.call(
                "start",
                path=str(self._file(item.task.id)),
                address=":".join(map(str, address)),
                password=sandbox.password,
                # Evaluators keep the files that they fetch here, so episodes must not share it.
                cache=str(episode.attempt.scratch / "osworld"),
                proxy=self.proxy,
            )
            await asyncio.sleep(self.settle_seconds)
        else:
            await bridge.call("set_up", phase=phase)
        episode.task = replace(item.task, question=item.private["instructions"][phase])
        episode.used = Used()
        episode.ask_user = partial(_ask, bridge)

    async def collect(
        self, item: Item, episode: Episode, phase: int, earlier: dict[str, Any], artifacts: Path
    ) -> Collected:
        assert episode.sandbox is not None
        marker = await episode.sandbox.run(f"test -e {_GAVE_UP}", seconds=STEP_SECONDS)
        result = await _bridges[episode.sandbox].call("evaluate", phase=phase, gave_up=marker.exit_code == 0)
        if not isinstance(result["score"], float):
            raise Ended(Outcome.SANDBOX_ERROR, f"OSWorld's evaluator gave the score {result['score']}")
        return Collected({"phases": [*earlier.get("phases", []), result]}, result.pop("goes_on"))

    async def _items(self, names: list[str], shared: str) -> list[Item]:
        async with self.checkout.bridge() as bridge:
            return [await self._item(bridge, name, shared) for name in names]

    async def _item(self, bridge: Bridge, name: str, shared: str) -> Item:
        if not (file := self._file(name)).is_file():
            return Item(Task(name, ""), problem=f"there is no {file.name} in the checkout")
        try:
            facts = await bridge.call("describe", path=str(file))
        except Ended as ended:
            return Item(Task(name, ""), problem=ended.reason)
        if str(facts["platform"]).lower().startswith("win"):
            return Item(Task(name, ""), problem="it needs a Windows VM")
        machine = replace(self._machine(), disk_gb=int(facts["volume_size"] or _DISK_GB))
        rules = _RULES.render(password=_PASSWORD, gave_up=_GAVE_UP, date=facts["date"])
        judge = self.judge.identity() if self.judge and facts["judged"] else None
        return Item(
            Task(name, facts["instructions"][0], rules),
            environment=Environment(desktop=True, network=True, cpus=4, memory_mb=4096, machine=machine),
            content=digest([file_checksum(file), shared, bool(self.proxy and facts["proxy"]), judge]),
            private=facts,
        )

    def _file(self, name: str) -> Path:
        return self.checkout.folder / _TASK_FOLDER / f"task_{name}.py"

    def _machine(self) -> Machine:
        how_to_get = f"{GET_THE_DISK} Or set benchmark.vm_disk."
        return Machine(self.vm_disk or (self.data_dir and self.data_dir / _DISK), how_to_get, _PASSWORD)


async def _ask(bridge: Bridge, question: str) -> str:
    answer: str | None = await bridge.call("ask", question=question)
    return _NOBODY_ANSWERS if answer is None else answer
