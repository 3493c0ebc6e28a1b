"""What a run adds to the store for `bundle`: the user's sources, and versions."""

import platform
import re
from collections.abc import Iterable
from importlib import metadata
from typing import Any

from evaluators.scoring.grading import Grading
from evaluators.store import Store
from harness_core.digests import digest
from harness_core.settings import Settings
from runner.bundling.origin import Origin, origin_of
from runner.planning.plan import Plan
from runner.storage.files import replacing

SOURCES = "sources"


class SourceKeeper:
    """Saves each of the user's files once, under the hash of its content."""

    def __init__(self, store: Store) -> None:
        self._folder = store.folder
        # By the component's `id`. The component is kept too, so that Python cannot reuse that id.
        self._origins: dict[int, tuple[Settings, Origin]] = {}

    def of_plan(self, plan: Plan) -> dict[str, Any]:
        """The entries to add to the run's record in `runs/`."""
        return {
            "origins": {
                each.id: self._record(getattr(each.cell, group) for group in each.cell.config())
                | {"readers": [reader.id for reader in each.readers]}
                for each in plan.cells
            },
            "official_budgets": {each.data.id: each.cell.official_budget.record() for each in plan.cells},
            "corpora": {
                data.id: sorted({item.corpus.digest for item in data.dataset.items if item.corpus})
                for data in plan.benchmarks
            },
        }

    def of_grading(self, grading: Grading) -> dict[str, Any]:
        """The entries to add to the grader's settings, since `score` can use code that no run has."""
        origin = self._record([grading.benchmark, grading.judge])
        return {"origin": origin | {"readers": [grading.reader.id] if grading.reader else []}}

    def _record(self, components: Iterable[Settings | None]) -> dict[str, Any]:
        """The components' origins as JSON data, with a hash in place of each file's content."""
        origins = [self._origin(component) for component in components if component]
        return {
            "files": {name: digest(content) for each in origins for name, content in each.files.items()},
            "paths": {path: place for each in origins for path, place in each.paths.items()},
            "packages": {name: version for each in origins for name, version in each.packages.items()},
            "caveats": [caveat for each in origins for caveat in each.caveats],
        }

    def _origin(self, component: Settings) -> Origin:
        if id(component) not in self._origins:
            origin = origin_of(component)
            self._origins[id(component)] = component, origin
            for content in origin.files.values():
                if not (self._folder / SOURCES / digest(content)).exists():
                    with replacing(self._folder, f"{SOURCES}/{digest(content)}") as file:
                        file.write(content)
        return self._origins[id(component)][1]


def versions() -> dict[str, str]:
    """The versions of Python, harnessgrid and its dependencies."""
    required = [line for line in metadata.requires("harnessgrid") or () if ";" not in line]
    names = ["harnessgrid", *(re.split(r"[^\w.-]", line)[0] for line in required)]
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in names}
