"""Figures from papers, which an experiment file lists and tables show beside the user's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from evaluators.analysis.cells import LABELS, StoredCell
from evaluators.store import Store
from harness_core.errors import BadInput


@dataclass(frozen=True)
class Published:
    benchmark: str
    backbone: str
    harness: str
    metric: str
    # The value as the paper prints it, so a score is in percent.
    value: float
    sd: float | None = None
    source: str = ""
    # The id of the cell that ran under the paper's settings. `run` fills it in, but store format 1 has none.
    cell: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        return {label: getattr(self, label) for label in LABELS}

    def belongs_to(self, cell: StoredCell) -> bool:
        if self.cell:
            return self.cell == cell.cell_id
        return not cell.unofficial and self.labels == {label: cell.value(label) for label in LABELS}

    def __str__(self) -> str:
        digits = 1 if round(self.value, 1) == self.value and self.sd is None else 2
        return f"{self.value:.{digits}f}" + ("" if self.sd is None else f" ± {self.sd:.{digits}f}")


def parse_published(entries: Sequence[Mapping[str, Any]]) -> list[Published]:
    figures = []
    for entry in entries:
        try:
            numbers = {name: float(entry[name]) for name in ("value", "sd") if entry.get(name) is not None}
            texts = {name: str(text) for name, text in entry.items() if text is not None}
            fields: dict[str, Any] = texts | numbers
            figures.append(Published(**fields))
        except (AttributeError, TypeError, ValueError):
            raise BadInput(
                f"The published figure {entry} needs benchmark, backbone, harness, metric and value "
                "(in percent), and may have sd and source."
            ) from None
    return figures


def read_published(stores: Sequence[Store]) -> list[Published]:
    files = [file for store in stores for file in sorted((store.folder / "published").glob("[!.]*.json"))]
    return [figure for file in files for figure in parse_published(orjson.loads(file.read_bytes()))]
