"""The interface of benchmarks: load tasks, prepare and collect around the harness, name a grader."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import ValidatorFunctionWrapHandler, field_validator

from evaluators.scoring.grader import Grader, Key
from harness_core.digests import digest
from harness_core.errors import BadInput
from harness_core.fingerprint import fingerprint
from harness_core.harnesses.harness import Uses
from harness_core.sandboxes.sandbox import Environment, Mount, Sandbox, SandboxBackend
from harness_core.settings import Component, Settings, names_a_class
from harness_core.source_code import describe_crash, is_ours
from harness_core.task import Task, World

if TYPE_CHECKING:
    from harness_core.backbones.backbone import Backbone
    from harness_core.corpus.source import CorpusSource
    from harness_core.episode import Episode

# A `Task.corpus_note` for periodicals.
FIGURES_GET_REVISED = "A later document may revise a figure in an earlier one."


@dataclass(frozen=True)
class Item:
    """One task of a benchmark, as in `Item(Task("q1", "How many?"), Key("52"), corpus)`.

    The harness sees `task` and can use the `corpus`, or the sandbox that `environment` describes. Only the
    grader sees `key`. Tables can be split by `categories`. Give tasks that are not independent the same
    `cluster`, so that the intervals allow for it.
    """

    # What the harness is asked.
    task: Task
    # What the grader compares the answer with.
    key: Key = field(default_factory=Key)
    # The task's documents, if it has any.
    corpus: CorpusSource | None = None
    # The sandbox that the task needs, if it needs one.
    environment: Environment | None = None
    # A hash of whatever else can change the result: workspace files, the image, the verifier. No paths.
    content: str = ""
    # A hash of the task's own solution, which can change the oracle's result alone.
    solution: str = ""
    # The benchmark's own groupings, such as {"difficulty": "hard"}.
    categories: dict[str, str] = field(default_factory=dict)
    # Tasks with the same cluster are not independent, such as questions on one set of documents.
    cluster: str | None = None
    # For the benchmark's own `prepare` and `collect`, such as the task's folder.
    private: dict[str, Any] = field(default_factory=dict)
    # Why it cannot be run. Selecting it is then an error, and the other tasks still run.
    problem: str | None = None


@dataclass(frozen=True)
class Dataset:
    """All the tasks of a benchmark, as `Benchmark.load` returns them: `Dataset([Item(...), ...])`.

    `checksums` are recorded with each run, and `notes` are shown to readers of the scores. Any entry in
    `departures` says how the data differs from the published benchmark, and marks the scores as unofficial.
    """

    # The tasks, in the benchmark's own order. Their ids must be unique.
    items: list[Item]
    # Recorded with each run: the SHA-256 of each data file, or a revision.
    checksums: dict[str, str] = field(default_factory=dict)
    # What a reader of its scores should be told.
    notes: tuple[str, ...] = ()
    # As `Benchmark.gated`, where only the data can tell.
    gated: bool = False
    # How it departs from the benchmark as published, which makes every score unofficial.
    departures: tuple[str, ...] = ()


@dataclass(frozen=True)
class Collected:
    """What `Benchmark.collect` keeps of an episode's sandbox before the sandbox is closed.

    `data` is JSON data, which the grader gets as `Submission.collected`. Set `has_next_phase` if the harness
    is to go on with a further phase of the task.
    """

    # JSON data for the grader, stored with the episode.
    data: dict[str, Any] = field(default_factory=dict)
    # Whether the harness runs again, in the same sandbox, for another phase of the task.
    has_next_phase: bool = False


class Benchmark(Component):
    """An option of the config group `benchmark`.

    Episode ids come from the content of its items, not from its fields. The fields that are not
    `incidental` tell its cells apart in tables, so paths and grading settings belong in `incidental`.
    """

    incidental = frozenset({"default_budget", "default_sandbox", "grader"})
    # What its tasks give a harness to work on: `corpus`, `closed_book`, `shell` or `desktop`.
    world: ClassVar[World] = "corpus"
    # Its questions and answers must stay out of anything that is shared.
    gated: ClassVar[bool] = False

    # The `budget` option used unless you choose one. A score under any other budget is marked unofficial.
    default_budget: str = "paper"
    # The `sandbox` option used unless you choose one. With `null`, tasks that need a sandbox get `bubblewrap`
    # on Linux and `docker` elsewhere.
    default_sandbox: str | None = None

    # Your own grader, as `MODULE.CLASS` (from Python, the grader itself). `null` uses the benchmark's own.
    grader: Grader | str | None = None

    @field_validator("grader", mode="wrap")
    @classmethod
    def _users_grader(cls, given: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if names_a_class(given) or isinstance(given, type):
            given = {"_target_": given}
        if isinstance(given, Grader | dict):
            return Grader.model_validate(given)
        if given and cls.model_fields["grader"].default is None:
            raise ValueError("this benchmark has one grader. To use your own, name it as MODULE.CLASS")
        return handler(given)

    @property
    def keys_file(self) -> Path | None:
        """The user's file with its answer keys, which `score` reads again for corrections."""
        return None

    def chosen_grader(self) -> Grader:
        return self.grader if isinstance(self.grader, Grader) else self.make_grader()

    def identity(self) -> dict[str, Any]:
        return Settings.identity(self)  # Its code shows in the tasks that it loads, and in `episode_code`.

    @cached_property
    def episode_code(self) -> str:
        """A hash of the user's own code that runs within each episode, and of the fields that it reads."""
        owners = [kind for kind in type(self).__mro__ if not is_ours(kind)]
        if all({"open_sandbox", "prepare", "collect"}.isdisjoint(vars(kind)) for kind in owners):
            return ""
        code = fingerprint(type(self), skipped={"load", "make_grader"})
        used = {name: value for name, value in self.identity().items() if name in code.attributes}
        return digest([code.digest, used])

    def checked_dataset(self) -> Dataset:
        """What `load` gives. Mistakes in a user's own benchmark are named before anything is spent."""
        if is_ours(type(self)):
            return self.load()
        try:
            dataset = self.load()
        except BadInput:
            raise
        except Exception as error:
            raise BadInput(f"{self.name} cannot be loaded: {describe_crash(error)}") from error
        if not isinstance(dataset, Dataset):
            raise BadInput(f"{self.name}'s load() must return a Dataset, not {type(dataset).__name__}.")
        items, ids = list(dataset.items), set()
        for item in items:
            texts = {"id": item.task.id, "question": item.task.question, "answer": item.key.answer}
            for name, value in texts.items():
                if not isinstance(value, str):
                    raise BadInput(f"{self.name}: a task's {name} must be text, and {value!r} is not.")
            if item.task.id in ids:
                raise BadInput(f"{self.name}: two tasks have the id '{item.task.id}'.")
            ids.add(item.task.id)
        return replace(dataset, items=items)

    @abstractmethod
    def load(self) -> Dataset:
        """All tasks, in the benchmark's own order. Raises `BadInput` for data that cannot be had or read."""

    @abstractmethod
    def make_grader(self) -> Grader:
        """From the fields alone, since `score` has no data set."""

    def with_judges(self, judges: Sequence[Backbone]) -> Self:
        """For a benchmark that calls the run's judge within its episodes, and so names it in `backbones`."""
        return self

    @property
    def backbones(self) -> list[Backbone]:
        return []

    def check_machine(self) -> None:
        """Raises `BadInput` if this machine lacks something that its tasks need. `plan` does not call it."""

    def check_task(self, item: Item, backend: SandboxBackend, uses: Uses) -> None:
        """Raises `BadInput` if a harness with these `uses` could not finish it. `plan` does not call it."""

    def check_sandbox(self, backend: SandboxBackend) -> None:
        """Likewise for what its tasks need of this back end, such as a screen or a VM's disk."""

    def open_sandbox(
        self, item: Item, backend: SandboxBackend, mounts: Sequence[Mount]
    ) -> AbstractAsyncContextManager[Sandbox]:
        return backend.open(item.environment or Environment(), mounts)

    async def prepare(self, item: Item, episode: Episode, phase: int) -> None:
        """Runs before the harness, for each phase from 0. May set `episode.task` and `episode.ask_user`."""

    async def collect(
        self, item: Item, episode: Episode, phase: int, earlier: dict[str, Any], artifacts: Path
    ) -> Collected:
        """Runs after the harness came to a final outcome, while the sandbox is alive.

        `earlier` is the previous phase's data. Files go into `artifacts`, which does not exist yet.
        A verifier that cannot run raises `Ended(Outcome.SANDBOX_ERROR, ...)`, which is missing data.
        """
        return Collected()
