"""Moves journals into Parquet files, in an order that loses nothing if the process dies at any point."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from evaluators.duplicates import Row, rule_for
from evaluators.store import DISPLACED, Store, read_files, schema_of
from evaluators.traces import stored_events
from harness_core.backbones.prices import Price
from harness_core.digests import digest
from harness_core.messages import Usage
from harness_core.outcomes import FINAL_OUTCOMES
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal
from harness_core.trace.lost_calls import settlements
from harness_core.trace.summary import charged_usd, cut_replies, episode_row, event_rows, journal_id_of, spend
from runner.storage.files import new_part, replace_files, replacing, write_rows

_UNFINISHED = "unfinished"
_BYTES_PER_PART = 32 << 20


@dataclass
class Shelf:
    """The stored rows and events of one kind of job: episodes, or a judge's grades.

    A finished job's row and events go into two Parquet files of the same name, and only then is its journal
    deleted. An unfinished job keeps its journal, and its row and events go into files that are replaced when
    it continues. If a job has two records, the one that does not count moves to `displaced/`.
    """

    store: Store
    rows_name: str
    events_name: str
    id_column: str
    summarise: Callable[[list[Event]], Row]
    is_finished: Callable[[Row], bool]
    unfinished: dict[str, Row] = field(default_factory=dict)

    @property
    def journals(self) -> Path:
        return self.store.folder / "journals" / self.rows_name

    def take_in(self, job_ids: Iterable[str]) -> list[Row]:
        """Stores these jobs' journals, and returns their rows."""
        taken: list[Row] = []
        batch: dict[str, list[Event]] = {}
        size = 0
        for job_id in job_ids:
            if (path := self.journals / f"{job_id}.jsonl").exists():
                with Journal(path) as journal:
                    if events := list(journal.events):
                        for event in settlements(events):
                            journal.append(event)
                            events.append(event)
                        batch[job_id] = events
                size += path.stat().st_size
            if size > _BYTES_PER_PART:
                taken += self._store(batch)
                batch, size = {}, 0
        return taken + self._store(batch)

    def reopen(self, job_ids: Collection[str]) -> None:
        """Makes finished jobs unfinished. Each keeps its trace and its spend, and gets a new attempt."""
        for job_id, trace in self.store.traces(self.events_name, list(job_ids)):
            events = as_journal(trace)
            events.append(Event(Kind.ATTEMPT, data=events[0].data, time=events[-1].time))
            with replacing(self.store.folder, f"journals/{self.rows_name}/{job_id}.jsonl") as file:
                file.writelines(orjson.dumps(event, option=orjson.OPT_APPEND_NEWLINE) for event in events)
        self.take_in(job_ids)
        wanted = pa.array(job_ids, pa.string())
        self.displace_where([self.id_column], lambda rows: pc.is_in(rows[self.id_column], wanted))

    def displace_where(self, columns: list[str], is_chosen: Callable[[pa.Table], pa.Array]) -> None:
        """Moves finished jobs to `displaced/`. `is_chosen` picks them from a table of these columns."""
        for path in set(self.store.files(self.rows_name)) - set(self.unfinished_files(self.rows_name)):
            self.displace_jobs(path, is_chosen(read_files([path], self.rows_name, columns)))

    def charged_usd(self) -> float:
        """What these jobs count against the cap, displaced ones included. Copies of a record count once."""
        key = [self.id_column, "journal_id"]
        rows = self.store.table(self.rows_name, [*key, "charged_usd"])
        total: float = pc.sum(rows["charged_usd"]).as_py() or 0.0
        if displaced := self.store.all_rows(f"{DISPLACED}/{self.rows_name}", [*key, "charged_usd"]):
            counted = set(zip(*(rows[name].to_pylist() for name in key), strict=True))
            for row in displaced.group_by(key).aggregate([("charged_usd", "max")]).to_pylist():
                if (row[self.id_column], row["journal_id"]) not in counted:
                    total += row["charged_usd_max"] or 0.0
        return total

    def unpriced_usd(self, prices: Mapping[str, Price]) -> float:
        """What the replies that were stored without a price cost at these prices, by backbone name."""
        jobs = self.store.table(self.rows_name, [self.id_column, "cost_usd"])
        ids = jobs.filter(pc.field("cost_usd").is_null())[self.id_column].to_pylist()
        if not (ids and prices):
            return 0.0
        tokens = ["input_tokens", "cached_tokens", "output_tokens"]
        replies = self.store.table(self.events_name, ["kind", "name", "cost_usd", *tokens], ids).filter(
            (pc.field("kind") == Kind.REPLY)
            & pc.field("cost_usd").is_null()
            & pc.field("name").isin(list(prices))
        )
        return sum(
            prices[reply["name"]].cost(Usage(*(reply[name] for name in tokens))) or 0.0
            for reply in replies.to_pylist()
        )

    def _store(self, batch: dict[str, list[Event]]) -> list[Row]:
        folder = self.store.folder
        rows = {job_id: self.summarise(events) for job_id, events in batch.items()}
        finished = {job_id: row for job_id, row in rows.items() if self.is_finished(row)}
        before = dict(self.unfinished)
        if rows:
            (folder / self.rows_name).mkdir(exist_ok=True)
        for job_id, row in rows.items():
            if old := self.unfinished.get(job_id):
                self._retire(old, row)
            if job_id in finished:
                self.unfinished.pop(job_id, None)
            else:
                self.unfinished[job_id] = row
                write_rows(folder, self.events_name, self.events_part(row), event_rows(job_id, batch[job_id]))
        if self.unfinished != before:
            old_files = self.unfinished_files(self.rows_name)
            replace_files(folder, self.rows_name, old_files, list(self.unfinished.values()), _UNFINISHED)
        if finished:
            part = new_part()
            events = [row for job_id in finished for row in event_rows(job_id, batch[job_id])]
            write_rows(folder, self.events_name, part, events)
            write_rows(folder, self.rows_name, part, list(finished.values()))
            for job_id in finished:
                (self.journals / f"{job_id}.jsonl").unlink()
        return list(rows.values())

    def _retire(self, old: Row, new: Row) -> None:
        """Removes the stored events of an unfinished job whose row is about to be replaced."""
        events_file = self.store.folder / self.events_name / f"{self.events_part(old)}.parquet"
        if old["journal_id"] in (None, new["journal_id"]) and old["input_tokens"] <= new["input_tokens"]:
            events_file.unlink(missing_ok=True)
            return
        # Its journal was deleted or overwritten, so this is the only record of what it spent.
        self.keep_displaced(self.rows_name, [old | {"journal_id": self.events_part(old)}])
        self.displace(self.events_name, events_file)

    def events_part(self, unfinished: Row) -> str:
        """The name of an unfinished job's events file.

        It changes as the job progresses, so that copying another store into this one cannot overwrite the
        file with different content.
        """
        name = f"{_UNFINISHED}-{unfinished[self.id_column]}"
        journal_id = unfinished["journal_id"]
        return f"{name}-{journal_id}-{unfinished['input_tokens']}" if journal_id else name

    def unfinished_files(self, name: str) -> list[Path]:
        return [path for path in self.store.files(name) if path.name.startswith(_UNFINISHED)]

    def displace_jobs(self, rows_file: Path, is_chosen: pa.Array) -> None:
        """Moves the events before the rows, so that after a crash the rows show what is left to move."""
        if not pc.any(is_chosen).as_py():
            return
        ids = read_files([rows_file], self.rows_name, [self.id_column])[self.id_column]
        if (events_file := self.store.folder / self.events_name / rows_file.name).exists():
            owners = read_files([events_file], self.events_name, ["episode_id"])["episode_id"]
            self.displace(self.events_name, events_file, pc.is_in(owners, ids.filter(is_chosen)))
        self.displace(self.rows_name, rows_file, is_chosen)

    def displace(self, name: str, path: Path, is_chosen: pa.Array | None = None) -> None:
        """Moves some rows of a file, or all of them, to `displaced/`."""
        if not path.exists():
            return
        table = read_files([path], name)
        self.keep_displaced(name, table if is_chosen is None else table.filter(is_chosen))
        if is_chosen is not None and (rest := table.filter(pc.invert(is_chosen))):
            write_rows(self.store.folder, name, path.stem, rest)
        else:
            path.unlink()

    def keep_displaced(self, name: str, rows: list[Row] | pa.Table) -> None:
        """Writes rows to `displaced/`. The file is named by its content, so repeating this adds nothing."""
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema_of(name))
        if table:
            columns = ["episode_id", "time"] if name == self.events_name else rule_for(name).columns
            part = digest(table.select([*columns, "cost_usd"]).to_pydict())
            write_rows(self.store.folder, f"{DISPLACED}/{name}", part, table)


def as_journal(trace: pa.Table) -> list[Event]:
    """Turns a stored trace back into events. They can be summarised, but lack what a resume needs."""
    own_fields = Event.__dataclass_fields__
    events = [Event(**{name: getattr(each, name) for name in own_fields}) for each in stored_events(trace)]
    for number, event in enumerate(events, 1):
        # A stored request is one that never got a reply.
        event.call = number if event.kind == Kind.REQUEST else None
    return events


def episode_shelf(store: Store) -> Shelf:
    def is_finished(row: Row) -> bool:
        return row["outcome"] in FINAL_OUTCOMES

    return Shelf(store, "episodes", "events", "episode_id", episode_row, is_finished)


def grade_shelf(store: Store) -> Shelf:
    return Shelf(
        store, "grades", "judge_events", "grade_id", _grade_row, lambda row: row["metrics"] is not None
    )


def _grade_row(events: list[Event]) -> Row:
    ending: Row = events[-1].data if events[-1].kind == Kind.END else {"reason": "the run was stopped"}
    metrics = list(ending["metrics"].items()) if "metrics" in ending else None
    verdict = {"metrics": metrics, "reason": ending.get("reason"), "charged_usd": charged_usd(events)}
    verdict["cut_replies"] = cut_replies(events)
    return {**events[0].data, **verdict, **spend(events), "journal_id": journal_id_of(events)}
