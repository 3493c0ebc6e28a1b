"""The settings of a run as a whole, none of which can change an episode's result."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.local.backbone import Local
from harness_core.errors import BadInput
from harness_core.settings import Settings, UserPath


class RunSettings(Settings):
    """The keys outside any group. Their defaults are in `conf/harnessgrid.yaml`."""

    # The store: the folder that holds every episode, trace and grade. A run adds only what it lacks.
    output_dir: UserPath
    # How many independent episodes each cell runs on each task.
    repeats: PositiveInt
    # A cap in US dollars on all that the store has spent, including judges and earlier runs. `null` sets no
    # cap.
    max_cost_usd: NonNegativeFloat | None
    # Runs only the first N tasks of a fixed shuffled order, so a larger limit reuses a smaller one's
    # episodes. `null` runs all tasks.
    limit: PositiveInt | None
    # Runs only the tasks with these ids, as in `'tasks=[TB001,TB007]'`. `null` runs all tasks.
    tasks: tuple[str, ...] | None = Field(min_length=1)
    # The ids of tasks to leave out, with `*` and `?` as wildcards, as in `'exclude_tasks=["qemu-*"]'`.
    exclude_tasks: tuple[str, ...] = ()
    # The most model calls that may be in flight to one server. Below this bound, the number adapts to what
    # the server accepts.
    concurrency: PositiveInt
    # Stops each cell as soon as it is unlikely to have the best score of the full sweep.
    race: bool
    # Which cells race one another. With `benchmark`, each benchmark has one winner; with `backbone`, each
    # backbone has its own winner on each benchmark.
    race_within: Literal["benchmark", "backbone"]
    # An upper bound on the chance that a race stops the cell that would have won the full sweep. The real
    # chance is far lower unless the best cells nearly tie.
    race_error_rate: float = Field(gt=0, lt=1)
    # How many rounds a race splits the tasks into. Each round waits for its slowest episode, so fewer rounds
    # finish sooner but spend more.
    race_rounds: int = Field(ge=2)
    # The metric that decides a race, on the benchmarks that have it. `null` takes the grader's first metric.
    race_metric: str | None


class Executor(Settings):
    """Where episodes run."""

    # The name of the chosen option.
    name: str = "auto"
    # `local` runs episodes in this process, and `ray` runs them in Ray actors. `auto` uses Ray for a large
    # sweep, unless the sweep uses the embedded model.
    kind: Literal["auto", "local", "ray"] = "auto"
    # A running Ray cluster to join, as `HOST:PORT` or `auto`. With `null`, the run stays on this machine.
    address: str | None = None
    # How many Ray actors run episodes. `null` starts one for each core, up to 8 on each machine.
    workers: PositiveInt | None = None
    # The most sandboxes that may be in use at once. `null` allows as many as the cores and memory can hold.
    sandboxes: PositiveInt | None = None

    def check_reach(self, backbones: Iterable[Backbone]) -> None:
        """Refuses a backbone that the workers of a cluster could not call."""
        if self.address and self.kind != "local" and any(isinstance(each, Local) for each in backbones):
            raise BadInput(
                "The backbone `local` listens on this machine's loopback, which a cluster cannot reach. "
                "Leave out executor.address, or serve the model yourself and use backbone=openai_compatible."
            )
