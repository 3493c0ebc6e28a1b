"""A store's cells: choosing them with selectors, and telling them apart."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

import orjson

from evaluators.store import Store
from harness_core.dotted import dotted_keys
from harness_core.errors import BadInput, nearest
from harness_core.files_read import edited_files

LABELS = ("benchmark", "backbone", "harness")
# The value of a setting that cannot change a cell's result, such as the turns of a single call.
NOT_APPLICABLE = "n/a"
# The hash of a harness's code and prompts.
_VERSION_SETTING = "harness.behaviour"
# The group of settings that holds the checksum of each of an outside agent's own files, by its name.
_OWN_FILES = "harness.files"
_WINDOW_SETTING = "backbone.context_window"
_KEY = r"[A-Za-z_][\w.]*"


@dataclass(frozen=True, eq=False)
class StoredCell:
    """A row of `cells/`."""

    cell_id: str
    dataset_id: str
    benchmark: str
    backbone: str
    harness: str
    budget: str
    settings: dict[str, Any]
    config: dict[str, Any]
    enforced: list[str]
    unofficial: list[str]
    notes: list[str]
    tasks_in_benchmark: int
    gated: bool

    def value(self, key: str) -> Any:
        """Returns the value of a label or setting. Settings at their default are looked up in the config."""
        if key == "cell":
            return self.cell_id
        if key in (*LABELS, "budget"):
            return getattr(self, key)
        if key in self.settings:
            value = self.settings[key]
            # A harness with several roles has a window for each role. If they are all equal, one is shown.
            is_one_window = key == _WINDOW_SETTING and isinstance(value, list) and len(set(value)) == 1
            return value[0] if is_one_window else value
        group, *path = key.split(".")
        if not self._applies(group, path):
            return NOT_APPLICABLE
        found: Any = self.config.get(group)
        for name in path:
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def _applies(self, group: str, path: list[str]) -> bool:
        if group == "budget":
            return path[0] in self.enforced
        if group in LABELS:
            # A field does not apply if this kind of harness lacks it. The window applies only if it is in
            # `settings`.
            return path != ["context_window"] and path[0] in self.config.get(group, path)
        return bool(path) and group in self.settings

    def describe(self, keys: Iterable[str] = ()) -> str:
        settings = [f"{key}={shown(value)}" for key in keys if (value := self.value(key)) != NOT_APPLICABLE]
        return f"{self.backbone} / {self.harness}" + (f" ({', '.join(settings)})" if settings else "")

    def describe_benchmark(self, keys: Iterable[str]) -> str:
        return ", ".join([self.benchmark, *(f"{key}={shown(self.value(key))}" for key in keys)])


def read_cells(*stores: Store) -> list[StoredCell]:
    """Returns the cells in the order of first planning. Copies are merged, keeping all their notes."""
    cells: dict[str, StoredCell] = {}
    for store in stores:
        for row in store.all_rows("cells").to_pylist():
            parsed = {name: orjson.loads(row[name]) for name in ("settings", "config")}
            first = cells.get(row["cell_id"]) or StoredCell(**row | parsed)
            cells[first.cell_id] = replace(
                first,
                unofficial=list(dict.fromkeys(first.unofficial + row["unofficial"])),
                notes=list(dict.fromkeys(first.notes + row["notes"])),
            )
    for cell_id, name in _read_in_several_versions(stores):
        if cell_id in cells:
            cells[cell_id].notes.append(f"Its episodes are not alike: they read different versions of {name}")
    return list(cells.values())


def _read_in_several_versions(stores: Sequence[Store]) -> list[tuple[str, str]]:
    """The ids of the cells whose code read a file before and after an edit, each with the file's name.

    That happens if the file is edited during a run, or between runs into two stores.
    """
    if not (edited := edited_files([store.folder for store in stores])):
        return []
    origins = (pair for store in stores for run in store.runs() for pair in run.get("origins", {}).items())
    readers = {(cell_id, reader) for cell_id, origin in origins for reader in origin.get("readers", ())}
    return sorted({(cell_id, name) for cell_id, reader in readers for name in edited.get(reader, ())})


def shown(value: Any) -> str:
    """A setting's value as it is typed in an override."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def _split(terms: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Yields each term's key, its operator (`=` or `!=`) and the text of its values."""
    for text in terms:
        for term in re.split(rf"[,\s]+(?={_KEY}!?=)", text.strip()):
            if not (found := re.fullmatch(rf"({_KEY})(!?=)(.*)", term, re.DOTALL)):
                raise BadInput(f"'{text}' does not select cells. Write KEY=VALUE, as in harness=react.")
            yield found[1], found[2], found[3]


def named_keys(selector: str) -> set[str]:
    keys = {key for key, _, _ in _split([selector])}
    return (keys - {"version"}) | {_VERSION_SETTING, _OWN_FILES} if "version" in keys else keys


def select(cells: Sequence[StoredCell], terms: Iterable[str]) -> list[StoredCell]:
    """Returns the cells that match all the selectors.

    `harness=react,codex,budget.turns=25` selects either harness, at 25 turns. Values may be globs.
    `harness!=direct` excludes cells, and `version=latest` keeps each harness's latest version. Raises
    `BadInput` if any value matches no cell.
    """
    wanted: dict[tuple[str, str], set[str]] = defaultdict(set)
    values: dict[str, dict[StoredCell, str]] = {}
    asked = list(_split(terms))
    for key, sign, text in asked:
        _check_key(key, cells)
        values[key] = _versions(cells) if key == "version" else {c: shown(c.value(key)) for c in cells}
        present = set(values[key].values())
        # A name or a list may itself hold commas.
        for value in [text] if _matching(present, text) else map(str.strip, text.split(",")):
            if not (matching := _matching(present, value)):
                raise BadInput(f"No cell has {key}={value}. {nearest(value, present)}")
            wanted[key, sign] |= matching
    chosen = [
        cell
        for cell in cells
        if all((values[key][cell] in own) == (sign == "=") for (key, sign), own in wanted.items())
    ]
    if wanted and not chosen:
        raise BadInput(f"No one cell has {' and '.join(map(''.join, asked))}.")
    return chosen


def _versions(cells: Sequence[StoredCell]) -> dict[StoredCell, str]:
    """Labels each cell `latest` or `older`. A harness's latest version is the one added to the store last."""
    versions = {cell: _version_parts(cell) for cell in cells}
    latest = dict(list(dict.fromkeys(part for parts in versions.values() for part in parts)))
    return {
        cell: "latest" if all(latest[subject] == version for subject, version in parts) else "older"
        for cell, parts in versions.items()
    }


def _version_parts(cell: StoredCell) -> list[tuple[Hashable, Hashable]]:
    """The harness's code and its own files, each with its version.

    Files of other names are not an edit, since `harness.files` may have been swept.
    """
    files = sorted(key for key in cell.settings if key.startswith(f"{_OWN_FILES}."))
    return [
        (cell.harness, cell.settings.get(_VERSION_SETTING)),
        ((cell.harness, *files), tuple(cell.settings[key] for key in files)),
    ]


def _check_key(key: str, cells: Sequence[StoredCell]) -> None:
    known = {*LABELS, "budget", "cell", "version"}
    for cell in cells:
        known.update(cell.settings)
    if key in known:
        return
    for cell in cells:
        fields = dotted_keys({group: cell.config.get(group) for group in (*LABELS, "budget")})
        # Add only the fields that the user may have meant, so that they lead the suggestions.
        known.update(field for field in fields if "." in key or field.partition(".")[2] == key)
    if key not in known:
        raise BadInput(f"Cells have no label or setting '{key}'. {nearest(key, known)}")


def _matching(present: set[str], wanted: str) -> set[str]:
    """An exact match excludes all others, so that the label 3.1 does not also select 3.10."""
    return present & {wanted} or {value for value in present if _matches(value, wanted)}


def _matches(value: str, wanted: str) -> bool:
    try:
        return float(value) == float(wanted)
    except ValueError:
        return fnmatchcase(value, wanted)


def telling_keys(cells: Sequence[StoredCell]) -> list[str]:
    """Returns the settings that tables must show, because cells with the same label differ in them."""
    keys = []
    for key in ["budget", *sorted({key for cell in cells for key in cell.settings} - {*LABELS, "budget"})]:
        group = key.partition(".")[0]
        owners = (group,) if group in LABELS else ("benchmark",) if key == group else ("benchmark", group)
        values = defaultdict(set)
        for cell in cells:
            if (value := cell.value(key)) != NOT_APPLICABLE:
                values[tuple(shown(cell.value(owner)) for owner in owners)].add(shown(value))
        if any(len(seen) > 1 for seen in values.values()):
            keys.append(key)
    names = {tuple(shown(cell.value(key)) for key in (*LABELS, *keys)) for cell in cells}
    return keys if len(names) == len(cells) else [*keys, "cell"]


def table_keys(keys: Iterable[str]) -> list[str]:
    """Returns the benchmark's keys, which go in a table's title."""
    return [key for key in keys if key.startswith("benchmark.")]


def row_keys(keys: Sequence[str]) -> list[str]:
    """Returns the keys that tell the rows of one table apart."""
    return [key for key in keys if key not in table_keys(keys)]
