"""Writes a store's files atomically, so that neither a reader nor a crash ever sees half of one."""

import os
import secrets
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from evaluators.store import schema_of

DRAFTS = ".drafts"
_ROWS_PER_GROUP = 8192


@contextmanager
def replacing(store: Path, relative_path: str) -> Iterator[BinaryIO]:
    draft, target = store / DRAFTS / uuid.uuid4().hex, store / relative_path
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_rows(store: Path, name: str, part: str, rows: Sequence[dict[str, Any]] | pa.Table) -> None:
    table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema=schema_of(name))
    with replacing(store, f"{name}/{part}.parquet") as file:
        pq.write_table(table, file, compression="zstd", row_group_size=_ROWS_PER_GROUP)


def replace_files(
    store: Path,
    name: str,
    old: Iterable[Path],
    rows: Sequence[dict[str, Any]] | pa.Table,
    prefix: str = "part",
) -> None:
    """Writes rows that take the place of those in the `old` files.

    The new file has a name of its own, so copying another store into this one cannot overwrite it.
    """
    write_rows(store, name, new_part(prefix), rows)
    for path in old:
        path.unlink(missing_ok=True)


def new_part(prefix: str = "part") -> str:
    return f"{prefix}-{time.time_ns()}-{secrets.token_hex(2)}"
