"""Runs a race: starts each round once the previous one is decided, and records the eliminated cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from evaluators.analysis.eliminations import ELIMINATED, Elimination, read_eliminations
from evaluators.reports import figures
from evaluators.store import Store
from runner.console import say
from runner.execution.pool.jobs import EpisodeJob, Job
from runner.execution.scheduling.scheduler import Scheduler
from runner.execution.scheduling.supervisor import Supervisor
from runner.planning.forecast import Outlook
from runner.planning.plan import Plan
from runner.planning.race import Race
from runner.storage.files import new_part, write_rows


class Referee(Supervisor):
    """No round starts ahead of its turn, so what a race pays for does not depend on timing."""

    def __init__(self, plan: Plan, store: Store, ahead: Sequence[Outlook]) -> None:
        self._race = Race(plan)
        self._store = store
        self._new = {each.planned.id: {episode.id for episode in each.new} for each in ahead}
        self._decided: set[str] = set()
        self._first_due = self._advance()

    def without_eliminated(self, jobs: Iterable[EpisodeJob]) -> list[EpisodeJob]:
        needed = self._race.needed()
        return [job for job in jobs if job.id in needed]

    def holds_back(self, job: Job) -> bool:
        return isinstance(job, EpisodeJob) and job.id not in self._first_due

    def all_settled(self, scheduler: Scheduler) -> None:
        decided_before = len(self._decided)
        # A round may add no job that can start, for example once the cap is reached.
        while scheduler.idle.is_set() and (due := self._advance()):
            scheduler.release(due)
        if len(self._decided) > decided_before:
            needed = self._race.needed()
            scheduler.stop(lambda job: isinstance(job, EpisodeJob) and job.id not in needed, ELIMINATED)

    def _advance(self) -> set[str]:
        due = self._race.advance(self._store)
        changes: dict[str, Elimination | None] = {
            cell_id: None for cell_id, new in self._new.items() if not new.isdisjoint(due)
        }
        for cell_id, why in self._race.eliminated.items():
            if cell_id not in self._decided and self._new[cell_id]:
                changes[cell_id] = why
        self._decided.update(self._race.eliminated)
        for cell_id, change in record_eliminations(self._store, changes).items():
            if change:
                say(f"Eliminated {self._race.titles[cell_id]} {figures.elimination(change)}.")
        return due


def record_eliminations(
    store: Store, cells: Mapping[str, Elimination | None]
) -> dict[str, Elimination | None]:
    """Stores and returns the decisions that are new to the store. `None` means that a cell runs again."""
    known = read_eliminations([store])
    news = {cell_id: why for cell_id, why in cells.items() if why != known.get(cell_id)}
    rows = [
        {"cell_id": cell_id, "decided_at": datetime.now(UTC), **(asdict(why) if why else {})}
        for cell_id, why in news.items()
    ]
    if rows:
        write_rows(store.folder, "eliminations", new_part(), rows)
    return news
