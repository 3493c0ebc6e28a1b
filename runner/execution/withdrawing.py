"""Stops the episodes that `harnessgrid drop` withdraws while a run is going on."""

from pathlib import Path

from evaluators.analysis.corrections import WITHDRAWN, Withdrawals, read_withdrawals
from evaluators.store import Store
from runner.execution.scheduling.scheduler import Scheduler
from runner.execution.scheduling.supervisor import Supervisor


class WithdrawalWatcher(Supervisor):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._files: set[Path] = set()
        self._withdrawals = Withdrawals({})

    def tick(self, scheduler: Scheduler) -> None:
        files = set((self._store.folder / "withdrawals").glob("*.parquet"))
        if files != self._files:
            self._files = files
            self._withdrawals = read_withdrawals([self._store])
            self._stop(scheduler)

    def results_stored(self, scheduler: Scheduler) -> None:
        """Storing episodes adds judge jobs, and those of withdrawn episodes must not be paid for."""
        if self._files:
            self._stop(scheduler)

    def _stop(self, scheduler: Scheduler) -> None:
        scheduler.stop(lambda job: job.labels["episode_id"] in self._withdrawals, WITHDRAWN, at_once=True)
