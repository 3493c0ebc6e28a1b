"""Runs jobs on a pool until none is left that can run."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import suppress

from harness_core.backbones.gate import CallReport
from harness_core.outcomes import Outcome
from runner.execution.pool.jobs import Job
from runner.execution.pool.pool import Link, Pool, WorkerLost
from runner.execution.pool.protocol import Finished, News, PermitRequest, Stop, Withdraw
from runner.execution.scheduling.backlog import Backlog, Entry
from runner.execution.scheduling.permits import Permits

_TICK_SECONDS = 0.05
# A job that was running on this many workers when they died is assumed to be the cause, and ends as crashed.
_MOST_WORKERS_LOST = 5
_MOST_FAILED_STARTS = 3


class Scheduler:
    def __init__(
        self, pool: Pool, backlog: Backlog, permits: Permits, finished: Callable[[Job, Finished], None]
    ) -> None:
        self._pool = pool
        self._backlog = backlog
        self._permits = permits
        self._finished = finished
        self._load: Counter[Link] = Counter()
        self._timer: asyncio.TimerHandle | None = None
        self._keepers: list[asyncio.Task[None]] = []
        self._is_held = False
        # Jobs that wait for `release`, by id.
        self._held_back: dict[str, Job] = {}
        # Jobs that will be cancelled once the replies that they wait for have come.
        self._stopping: list[Entry] = []
        # Set while no job runs and none can start.
        self.idle = asyncio.Event()
        # What this run has spent on each kind of job. For episodes, the kind is the cell.
        self.spent_by_kind: defaultdict[object, float] = defaultdict(float)
        # Why the run cannot go on.
        self.fatal: BaseException | None = None

    @property
    def running(self) -> list[Job]:
        return [entry.job for entry in self._backlog.running.values()]

    def open(self) -> None:
        self._keepers = [asyncio.create_task(self._keep_a_worker()) for _ in range(self._pool.size)]

    def hold(self) -> None:
        """From now on no job starts and no request is sent. Replies still come in."""
        self._is_held = True

    async def close(self) -> None:
        """Stops the workers. What they were doing stays in their journals."""
        self.hold()
        links = list(self._load)
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        await asyncio.gather(*(link.stop() for link in links))

    def add(self, jobs: Iterable[Job], holds_back: Callable[[Job], bool] = lambda job: False) -> None:
        for job in jobs:
            if holds_back(job):
                self._held_back[job.id] = job
            else:
                self._backlog.add(job)
        self._advance()

    def release(self, job_ids: Container[str]) -> None:
        """Lets these jobs start, if they were held back."""
        self.add([self._held_back.pop(job_id) for job_id in list(self._held_back) if job_id in job_ids])

    def stop(self, is_chosen: Callable[[Job], bool], reason: str, at_once: bool = False) -> None:
        """Stops the chosen jobs while the others go on. Each ends as interrupted, so a later run resumes it.

        A running job first gets the reply to its call in flight, so that the call is not paid for twice,
        unless `at_once` is set.
        """
        for entry in self._backlog.running.values():
            if entry.stop_reason is None and entry.link and is_chosen(entry.job):
                entry.stop_reason = reason
                if at_once:
                    entry.link.order(Stop(entry.job.id, reason))
                else:
                    self._stopping.append(entry)
        held_back = [self._held_back.pop(job.id) for job in list(self._held_back.values()) if is_chosen(job)]
        for job in [*self._backlog.remove_unstarted(is_chosen), *held_back]:
            self._finished(job, Finished(job.id, Outcome.INTERRUPTED, reason, was_stopped=True))

    async def _keep_a_worker(self) -> None:
        failed_starts = 0
        try:
            while True:
                try:
                    link = await self._pool.add_worker()
                except WorkerLost as error:
                    failed_starts += 1
                    if failed_starts == _MOST_FAILED_STARTS:
                        raise OSError(
                            f"A worker could not be started in {failed_starts} tries: {error}"
                        ) from None
                    continue
                failed_starts = 0
                self._load[link] = 0
                self._advance()
                with suppress(WorkerLost):
                    await link.listen(self._hear)
                # A worker that is merely unreachable must not keep running beside its replacement.
                await link.stop()
                self._lose(link)
        except Exception as error:
            self._fail(error)

    def _hear(self, link: Link, batch: list[News]) -> None:
        now = time.monotonic()
        for news in batch:
            if isinstance(news, PermitRequest):
                # A request from an agent CLI can outlive its job by a moment.
                if asker := self._backlog.running.get(news.job_id):
                    self._permits.ask(link, news, asker.order, asker.calls)
                    self._backlog.note_call(asker, self._permits.least_cost(news.reserve))
                else:
                    self._permits.ask(link, news, seniority=0, earlier_calls=0)
            elif isinstance(news, CallReport):
                if spender := self._backlog.running.get(self._permits.report(link, news, now)):
                    spender.spent += news.cost_usd
                    self.spent_by_kind[spender.kind] += news.cost_usd
            elif isinstance(news, Withdraw):
                self._permits.withdraw(link, news.ticket)
            else:
                self._load[link] -= 1
                self._finished(self._backlog.end(news.job_id, news.outcome.is_final).job, news)
                if news.is_fatal:
                    self._fail(OSError(news.reason))
        self._advance()

    def _lose(self, link: Link) -> None:
        del self._load[link]
        self._permits.forget(link)
        for entry in [entry for entry in reversed(self._backlog.running.values()) if entry.link is link]:
            self._backlog.end(entry.job.id, is_finished=False)
            entry.workers_lost += 1
            if entry.stop_reason is not None:
                stopped = Finished(entry.job.id, Outcome.INTERRUPTED, entry.stop_reason, was_stopped=True)
                self._finished(entry.job, stopped)
            elif entry.workers_lost < _MOST_WORKERS_LOST:
                self._backlog.put_back(entry)
            else:
                self._finished(entry.job, Finished(entry.job.id, Outcome.CRASHED, "its workers kept dying"))
        self._advance()

    def _advance(self) -> None:
        if self.fatal or self._is_held:
            return
        now = time.monotonic()
        if self._stopping:
            self._cancel_those_not_in_a_call()
        self._permits.grant(now, self._backlog.awaited_endpoints(), len(self._backlog.running))
        while self._load and (entry := self._backlog.start_next()):
            entry.link = min(self._load, key=self._load.__getitem__)
            self._load[entry.link] += 1
            entry.link.order(entry.job)
        if self._backlog.running or (not self._load and any(self._backlog.unstarted())):
            self.idle.clear()
        else:
            self.idle.set()
        if self._timer:
            self._timer.cancel()
        delay = min(_TICK_SECONDS, (self._permits.next_change(now) or float("inf")) - now)
        self._timer = asyncio.get_running_loop().call_later(delay, self._advance)

    def _cancel_those_not_in_a_call(self) -> None:
        in_a_call = self._permits.jobs_awaiting_replies()
        for entry in self._stopping:
            if entry.job.id not in in_a_call and entry.link and entry.link in self._load:
                entry.link.order(Stop(entry.job.id, entry.stop_reason or ""))
        self._stopping = [entry for entry in self._stopping if entry.job.id in in_a_call]

    def _fail(self, error: BaseException) -> None:
        self.fatal = self.fatal or error
        self.idle.set()
