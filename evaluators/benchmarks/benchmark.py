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
from harness_core.file_watch import Reader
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

# The `Task.corpus_note` for corpora of periodicals, whose later issues revise earlier ones.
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
    # A hash of anything else that can change the result, such as workspace files, the image or the verifier.
    # It must not depend on paths.
    content: str = ""
    # A hash of the task's reference solution. It enters only the ids of the `oracle` harness's episodes.
    solution: str = ""
    # The benchmark's own groupings, such as {"difficulty": "hard"}.
    categories: dict[str, str] = field(default_factory=dict)
    # Tasks with the same cluster are not independent, such as questions on one set of documents.
    cluster: str | None = None
    # Data for the benchmark's own `prepare` and `collect`, such as the task's folder.
    private: dict[str, Any] = field(default_factory=dict)
    # Why this task cannot be run, if it cannot. Selecting it is then an error, but the other tasks still run.
    problem: str | None = None


@dataclass(frozen=True)
class Dataset:
    """All the tasks of a benchmark, as `Benchmark.load` returns them."""

    # The tasks, in the benchmark's own order. Their ids must be unique.
    items: list[Item]
    # Recorded with each run: the SHA-256 of each data file, or a revision.
    checksums: dict[str, str] = field(default_factory=dict)
    # Notes that are printed under every table of this benchmark.
    notes: tuple[str, ...] = ()
    # Like `Benchmark.gated`, for a benchmark that learns this only when it loads its data.
    gated: bool = False
    # The ways in which it differs from the published benchmark. Any entry marks the scores unofficial.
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
    """The base class of benchmarks: it loads tasks and chooses their grader.

    Write `load` and `make_grader`, and declare any settings as fields. An episode runs again only if the
    content of its task changes. Tables show the fields in which two cells differ, except for those that you
    list in `incidental`, such as paths.
    """

    incidental = frozenset({"default_budget", "default_sandbox", "grader"})
    # What its tasks give a harness to work on: `corpus`, `closed_book`, `shell` or `desktop`.
    world: ClassVar[World] = "corpus"
    # Whether its questions and answers must stay out of reports and exports.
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
            raise ValueError(
                "this benchmark has only one built-in grader. To use your own, give its MODULE.CLASS"
            )
        return handler(given)

    @property
    def keys_file(self) -> Path | None:
        """The user's file of answer keys, if any. `score` reads it again to pick up corrections."""
        return None

    def chosen_grader(self) -> Grader:
        return self.grader if isinstance(self.grader, Grader) else self.make_grader()

    def identity(self) -> dict[str, Any]:
        # The benchmark's code is left out, since the loaded tasks and `episode_code` already reflect it.
        return Settings.identity(self)

    @cached_property
    def episode_code(self) -> str:
        """A hash of the user's code that runs during each episode, and of the fields that this code reads."""
        owners = [kind for kind in type(self).__mro__ if not is_ours(kind)]
        if all({"open_sandbox", "prepare", "collect"}.isdisjoint(vars(kind)) for kind in owners):
            return ""
        code = fingerprint(type(self), skipped={"load", "make_grader"})
        code.require_whole(type(self))
        used = {name: value for name, value in self.identity().items() if name in code.attributes}
        return digest([code.digest, used])

    def reader(self, item: Item) -> Reader:
        """The user's code that runs before and after the harness on this task."""
        return Reader.of_classes([type(self)] if self.episode_code else [], [self.episode_code, item.content])

    def checked_dataset(self) -> Dataset:
        """Calls `load` and checks the result, so that mistakes are reported before anything is spent."""
        dataset = self.load() if is_ours(type(self)) else self._users_dataset()
        self.chosen_grader().check_keys([item.key for item in dataset.items])
        return dataset

    def _users_dataset(self) -> Dataset:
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
        """Returns all tasks, in the benchmark's own order. Raises `BadInput` if the data cannot be read."""

    @abstractmethod
    def make_grader(self) -> Grader:
        """Returns the grader. It must not rely on `load`, which `harnessgrid score` may never call."""

    def with_judges(self, judges: Sequence[Backbone]) -> Self:
        """Override this to call the run's judge during episodes, and list that judge in `backbones`."""
        return self

    @property
    def backbones(self) -> list[Backbone]:
        return []

    def check_paths(self) -> None:
        """Raises `BadInput` if a file or folder that a setting names is missing. It must not download."""
        if is_ours(type(self)) and (folder := getattr(self, "data_dir", None)) and not folder.is_dir():
            raise BadInput(f"benchmark.data_dir: there is no folder {folder}.")

    def check_machine(self) -> None:
        """Raises `BadInput` if this machine lacks something that the tasks need. `plan` does not call it."""

    def check_task(self, item: Item, backend: SandboxBackend, uses: Uses) -> None:
        """Raises `BadInput` if a harness with these `uses` cannot run the task. `plan` does not call it."""

    def check_sandbox(self, backend: SandboxBackend) -> None:
        """Raises `BadInput` if this sandbox lacks something that the tasks need, such as a screen."""

    def open_sandbox(
        self, item: Item, backend: SandboxBackend, mounts: Sequence[Mount]
    ) -> AbstractAsyncContextManager[Sandbox]:
        return backend.open(item.environment or Environment(), mounts)

    async def prepare(self, item: Item, episode: Episode, phase: int) -> None:
        """Runs before the harness, for each phase from 0. May set `episode.task` and `episode.ask_user`."""

    async def collect(
        self, item: Item, episode: Episode, phase: int, earlier: dict[str, Any], artifacts: Path
    ) -> Collected:
        """Runs after the harness has reached a final outcome, while the sandbox is still alive.

        `earlier` is the data from the previous phase. Save files in `artifacts`, which does not exist yet. If
        a verifier cannot run, raise `Ended(Outcome.SANDBOX_ERROR, ...)`: the episode then counts as missing
        and is run again.
        """
        return Collected()
