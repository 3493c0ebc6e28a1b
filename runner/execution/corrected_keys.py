"""Brings a store's answer keys up to date with the user's own questions, before `score` grades by them."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from evaluators.benchmarks.benchmark import Benchmark, Item
from evaluators.store import Store
from harness_core.digests import file_checksum
from harness_core.errors import BadInput
from harness_core.source_code import is_ours
from runner.console import say
from runner.storage.writer import StoreWriter, key_columns, subject_of


def correct_keys(writer: StoreWriter, benchmarks: Mapping[str, Benchmark], names_data: bool) -> None:
    """`benchmarks` are by data set id. `names_data` is true if the command line gave a path to their data."""
    matched = 0
    for dataset_id, benchmark in benchmarks.items():
        items = defaultdict(list)
        for each in _load_again(writer.store, benchmark, names_data):
            items[each.task.question].append(each)
        rows = _stored_tasks(writer.store, dataset_id) if items else []
        matches = [_same_task(row, items[row["question"]]) for row in rows]
        matched += sum(map(bool, matches))
        now = [row | key_columns(item.key) if item else row for row, item in zip(rows, matches, strict=True)]
        if changed := sum(old["key_id"] != new["key_id"] for old, new in zip(rows, now, strict=True)):
            writer.record_tasks(dataset_id, now)
            say(f"{benchmark.name}: the answer key has changed for {changed} of {len(rows)} questions.")
    if names_data and not matched:
        raise BadInput("None of these questions is in the store with the same documents. Run them first.")


def _load_again(store: Store, benchmark: Benchmark, names_data: bool) -> list[Item]:
    """Reloads the items of a benchmark whose answer keys may have changed, and otherwise returns none.

    A published data set is pinned, so it is not reloaded. Its store can then be graded without the data.
    """
    file = benchmark.keys_file
    is_named = names_data and (file or getattr(benchmark, "data_dir", None))
    if not (is_named or (file and file.is_file()) or not is_ours(type(benchmark))):
        return []
    try:
        return benchmark.checked_dataset().items
    except (BadInput, OSError) as error:
        if is_named or (file and file.is_file() and not _was_run(store, file)):
            raise BadInput(
                f"The answer keys of {benchmark.name} may have changed, but cannot be read: {error}"
            ) from None
        if not file:
            say(f"{benchmark.name} cannot be loaded, so the stored answer keys are used: {error}")
        return []


def _was_run(store: Store, file: Path) -> bool:
    """Whether some run of this store used the file with exactly this content."""
    checksum = file_checksum(file).encode()
    return any(checksum in record.read_bytes() for record in (store.folder / "runs").glob("*.json"))


def _stored_tasks(store: Store, dataset_id: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = store.table("tasks").filter(pc.field("dataset_id") == dataset_id).to_pylist()
    return rows


def _same_task(row: dict[str, Any], with_its_question: list[Item]) -> Item | None:
    """Matches by documents too, since they can change the answer. Format 1 did not record them."""
    same = [item for item in with_its_question if row["subject_id"] in (None, subject_of(item))]
    if len(same) > 1:
        same = [item for item in same if item.task.id == row["task_id"]]
    return same[0] if same else None
