"""The settings of a run as a whole, none of which can change an episode's result."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from harness_core.backbones.backbone import Backbone
from harness_core.backbones.local.backbone import Local
from harness_core.errors import BadInput
from harness_core.settings import Settings, UserPath


class RunSettings(Settings):
    output_dir: UserPath
    repeats: PositiveInt
    max_cost_usd: NonNegativeFloat | None
    limit: PositiveInt | None
    tasks: tuple[str, ...] | None = Field(min_length=1)
    exclude_tasks: tuple[str, ...] = ()
    concurrency: PositiveInt
    race: bool
    race_within: Literal["benchmark", "backbone"]
    race_error_rate: float = Field(gt=0, lt=1)
    race_rounds: int = Field(ge=2)
    race_metric: str | None


class Executor(Settings):
    name: str = "auto"
    kind: Literal["auto", "local", "ray"] = "auto"
    # A running Ray cluster, as HOST:PORT or "auto".
    address: str | None = None
    # Ray actors. The default is one for each core, up to 8 on one machine.
    workers: PositiveInt | None = None
    # Sandboxes in use at once. The default is what the cores and the memory can hold.
    sandboxes: PositiveInt | None = None

    def check_reach(self, backbones: Iterable[Backbone]) -> None:
        if self.address and self.kind != "local" and any(isinstance(each, Local) for each in backbones):
            raise BadInput(
                "The backbone `local` listens on this machine's loopback, which a cluster cannot reach. "
                "Leave out executor.address, or serve the model yourself and use backbone=openai_compatible."
            )
