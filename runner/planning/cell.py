"""A cell: one backbone x harness x budget x benchmark, fully resolved."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from evaluators.benchmarks.benchmark import Benchmark
from harness_core.backbones.backbone import Backbone
from harness_core.budget import Budget
from harness_core.corpus.retrievers.retriever import Retriever
from harness_core.errors import BadInput
from harness_core.file_watch import Reader
from harness_core.harnesses.harness import Harness, Uses
from harness_core.sandboxes.sandbox import SandboxBackend
from harness_core.task import SANDBOX_WORLDS

PartT = TypeVar("PartT")


def distinct(parts: Iterable[PartT]) -> list[PartT]:
    """Each object once, in order. The cells of a grid share their parts, which need not be hashable."""
    return list({id(part): part for part in parts}.values())


@dataclass(frozen=True, eq=False)
class Cell:
    backbone: Backbone
    harness: Harness
    benchmark: Benchmark
    budget: Budget
    retriever: Retriever
    sandbox: SandboxBackend
    # The benchmark's own budget. A score under other limits is unofficial.
    official_budget: Budget
    # Whether the user named the sandbox, and so accepts one that gives a task less than it asks for.
    sandbox_was_chosen: bool

    @cached_property
    def uses(self) -> Uses:
        return self.harness.uses(self.benchmark.world)

    @property
    def needs_sandbox(self) -> bool:
        return self.benchmark.world in SANDBOX_WORLDS or "sandbox" in self.uses

    @cached_property
    def backbones(self) -> list[Backbone]:
        return self.harness.backbones(self.backbone)

    @cached_property
    def reader(self) -> Reader:
        """The user's code that runs as part of the harness."""
        return Reader.of(self.harness, *[self.retriever] * ("retriever" in self.uses))

    @property
    def calls_its_backbone(self) -> bool:
        return any(backbone is self.backbone for backbone in self.backbones)

    @property
    def labels(self) -> dict[str, str]:
        backbone = self.backbone.name if self.calls_its_backbone else "+".join(b.name for b in self.backbones)
        return {
            "benchmark": self.benchmark.name,
            "backbone": backbone or "none",
            "harness": self.harness.name,
        }

    @property
    def title(self) -> str:
        return "{backbone} x {harness} x {benchmark}".format(**self.labels)

    @property
    def enforced(self) -> list[str]:
        """The limits of the budget that apply to this harness."""
        return [key for key in Budget.model_fields if key in self.uses]

    def check(self) -> None:
        """Raises `BadInput` if the cell's parts do not go together."""
        self.harness.check(self.backbone, self.benchmark.world)
        if self.budget.usd and "usd" in self.uses:
            for backbone in self.backbones:
                backbone.require_price("budget.usd")
        if (
            self.benchmark.world == "desktop"
            and self.calls_its_backbone
            and self.backbone.sees_images is False
        ):
            raise BadInput(
                f"{self.benchmark.name} needs screenshots, and {self.backbone.name} cannot see images."
            )

    def terms(self) -> dict[str, Any]:
        """The settings that can change an episode's result. Those that the harness ignores are left out."""
        terms: dict[str, Any] = {
            "harness": self.harness.identity(),
            "budget": {key: value for key, value in self.budget.identity().items() if key in self.uses},
            "backbone": self.backbone.identity() if self.calls_its_backbone else {},
        }
        if "context_window" in self.uses:
            windows = [backbone.window for backbone in self.backbones]
            terms["backbone"]["context_window"] = windows[0] if len(windows) == 1 else windows
        if terms["budget"].get("usd"):  # Under a budget in dollars, prices decide when an episode ends.
            terms["budget"]["prices"] = [backbone.rates.identity() for backbone in self.backbones]
        if "retriever" in self.uses:
            terms["retriever"] = self.retriever.identity()
        if self.needs_sandbox:
            terms["sandbox"] = {"name": self.sandbox.name, **self.sandbox.identity()}
        return terms

    def config(self) -> dict[str, Any]:
        groups = ["backbone", "harness", "benchmark", "budget", "retriever"]
        if self.needs_sandbox:
            groups.append("sandbox")
        return {group: getattr(self, group).record() for group in groups}

    def budget_departures(self) -> list[str]:
        return [
            f"budget.{key} is {getattr(self.budget, key)}, not {getattr(self.official_budget, key)}"
            for key in self.enforced
            if getattr(self.budget, key) != getattr(self.official_budget, key)
        ]
