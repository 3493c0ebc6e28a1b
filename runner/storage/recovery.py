"""Repairs a shelf when a store is opened, after a crash or after someone moved or copied its files.

It never deletes a trace or a row, since a missing file may only be waiting to be copied or synced.
"""

from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from evaluators.duplicates import Row, rule_for
from evaluators.store import DISPLACED, read_files, schema_of, trace_spans
from harness_core.trace.journal import parse_journal
from harness_core.trace.summary import event_rows
from runner.storage.files import write_rows
from runner.storage.shelf import Shelf, as_journal


@dataclass
class Recovery:
    shelf: Shelf
    # What had to be mended, in sentences for the user.
    repairs: list[str] = field(default_factory=list)

    def run(self, will_add: bool) -> list[str]:
        """Returns the repairs. `will_add` says whether the command may add rows to this shelf."""
        shelf = self.shelf
        shelf.journals.mkdir(parents=True, exist_ok=True)
        if not (will_add or (shelf.store.folder / shelf.rows_name).exists()):
            return []  # The folder may have been moved for a while, and a new one would block moving it back.
        self._rebuild_rows()
        self._displace_duplicates()
        rows = read_files(shelf.unfinished_files(shelf.rows_name), shelf.rows_name)
        shelf.unfinished = {row[shelf.id_column]: row for row in rows.to_pylist()}
        if shelf.take_in(self._journals_left()):
            self._displace_duplicates()
        current = {shelf.events_part(row) for row in shelf.unfinished.values()}
        for path in shelf.unfinished_files(shelf.events_name):
            if path.stem not in current:
                # If its row and its journal were both deleted, this is the only record of what it cost.
                shelf.keep_displaced(shelf.rows_name, self._rows_of(path))
                shelf.displace(shelf.events_name, path)
        return self.repairs

    def _rebuild_rows(self) -> None:
        """Rebuilds lost row files from the events, under their old names in case the originals return."""
        shelf = self.shelf
        for path in self._parts_without_rows():
            write_rows(shelf.store.folder, shelf.rows_name, path.stem, self._rows_of(path))
            self.repairs.append(f"Rebuilt {shelf.rows_name}/{path.name} from {shelf.events_name}/.")

    def _displace_duplicates(self) -> None:
        shelf = self.shelf
        rule = rule_for(shelf.rows_name)
        if not rule.has_duplicates(shelf.store.all_rows(shelf.rows_name, rule.key)):
            return
        # Of two equal rows, the one that has its trace beside it stays.
        with_events = {path.name for path in shelf.store.files(shelf.events_name)}
        paths = sorted(shelf.store.files(shelf.rows_name), key=lambda path: path.name not in with_events)
        tables = [read_files([path], shelf.rows_name, rule.columns) for path in paths]
        is_surplus = pa.array(~rule.counts(pa.concat_tables(tables)))
        self.repairs.append(
            f"Moved {is_surplus.true_count:,} duplicate rows of {shelf.rows_name}/ to {DISPLACED}/."
        )
        start = 0
        for path, table in zip(paths, tables, strict=True):
            shelf.displace_jobs(path, is_surplus.slice(start, len(table)))
            start += len(table)

    def _journals_left(self) -> list[str]:
        """The ids of the journals to store.

        Copies, and journals of jobs that have a result, are displaced.
        """
        shelf = self.shelf
        paths = sorted(shelf.journals.glob("[!.]*.jsonl"), key=lambda path: (len(path.name), path.name))
        if not paths:
            return []
        stored = shelf.store.table(shelf.rows_name, rule_for(shelf.rows_name).columns)
        places = {job_id: place for place, job_id in enumerate(stored[shelf.id_column].to_pylist())}
        left = []
        for path in paths:
            if not (events := parse_journal(path.read_bytes())[0]):
                continue
            row = shelf.summarise(events)
            job_id = row[shelf.id_column]
            own_path = path.with_stem(job_id)
            is_a_copy = path != own_path and own_path.exists()
            rival = stored.slice(places[job_id], 1).to_pylist()[0] if job_id in places else None
            if not (is_a_copy or (rival and shelf.is_finished(rival) and self._loses(row, rival))):
                path.rename(own_path)
                left.append(job_id)
                continue
            shelf.keep_displaced(shelf.events_name, event_rows(job_id, events))
            shelf.keep_displaced(shelf.rows_name, [row])
            path.unlink()
        return left

    def _loses(self, row: Row, stored: Row) -> bool:
        shelf = self.shelf
        rule = rule_for(shelf.rows_name)
        schema = schema_of(shelf.rows_name)
        return not rule.counts(pa.Table.from_pylist([stored, row], schema))[1]

    def _parts_without_rows(self) -> list[Path]:
        shelf = self.shelf
        with_rows = {path.name for path in shelf.store.files(shelf.rows_name)}
        parts = set(shelf.store.files(shelf.events_name)) - set(shelf.unfinished_files(shelf.events_name))
        return sorted(path for path in parts if path.name not in with_rows)

    def _rows_of(self, events_file: Path) -> list[Row]:
        return [self.shelf.summarise(as_journal(trace)) for _, trace in trace_spans(events_file)]
