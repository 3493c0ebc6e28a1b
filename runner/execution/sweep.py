"""Carries out jobs: serves the backbones, runs the pool, and stores and grades what finishes."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from evaluators.reports.figures import counted
from evaluators.scoring.grading import Gradebook, Graded
from harness_core.backbones.backbone import Backbone
from harness_core.secrets import keep_secret
from runner.cli.progress import Progress
from runner.config.settings import Executor
from runner.console import say
from runner.execution.interruption import on_interruption
from runner.execution.pool.jobs import EpisodeJob, Job, JudgeJob
from runner.execution.pool.pool import InProcessPool, Pool
from runner.execution.pool.protocol import Finished, Setup
from runner.execution.pool.ray_pool import can_start_ray, ray_pool
from runner.execution.pool.same_code import code_digests
from runner.execution.scheduling.backlog import Backlog, SandboxRoom
from runner.execution.scheduling.health import Health
from runner.execution.scheduling.ledger import Ledger
from runner.execution.scheduling.permits import Permits
from runner.execution.scheduling.scheduler import Scheduler
from runner.execution.scheduling.supervisor import Supervisor
from runner.storage.writer import StoreWriter

# Below this many jobs, starting Ray takes longer than it saves.
_JOBS_THAT_REPAY_RAY = 256
_REFRESH_SECONDS = 0.25
# The shortest and longest interval at which finished journals are stored. It grows with the run's age, so
# that first results appear soon and a long run makes few files.
_STORING_SECONDS = (3.0, 60.0)
# After Ctrl-C, paid calls in flight get this long to return, since a cancelled call is paid for twice.
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Resources:
    executor: Executor
    concurrency: int
    max_cost_usd: float | None
    import_paths: tuple[str, ...] = ()


def store_grades(writer: StoreWriter, graded: Graded) -> list[Job]:
    """Stores the rule-based grades, and returns a job for each grade that needs a judge."""
    writer.add_grades(graded.rows)
    for reason in dict.fromkeys(graded.failures):
        say(f"{counted(graded.failures.count(reason), 'episode')} could not be graded: {reason}")
    return [
        JudgeJob(
            due.labels["grade_id"],
            due.labels,
            due.grading.grader,
            due.grading.judge,
            submission,
            due.grading.reader,
        )
        for due, submission in graded.for_the_judge
        if due.grading.judge
    ]


def carry_out(
    jobs: Sequence[Job],
    backbones: Sequence[Backbone],
    writer: StoreWriter,
    gradebook: Gradebook,
    resources: Resources,
    supervisors: Sequence[Supervisor] = (),
) -> None:
    """`backbones` are all that the jobs, and the judges of their episodes, will call."""
    executor = resources.executor
    ledger = Ledger(resources.max_cost_usd, writer.total_spend(backbones))
    with ExitStack() as stack:
        by_endpoint = {backbone.endpoint: backbone for backbone in backbones}
        connections = {key: stack.enter_context(backbone.serving()) for key, backbone in by_endpoint.items()}
        for connection in connections.values():
            keep_secret(connection.get("api_key"))
        indexes = [job.index.folder for job in jobs if isinstance(job, EpisodeJob) and job.index]
        shared_files = (writer.episodes.journals, *indexes[:1])
        setup = Setup(writer.store.folder, connections, resources.import_paths, shared_files)

        is_small = len(jobs) < _JOBS_THAT_REPAY_RAY or all(each.most_calls_in_flight for each in backbones)
        pool: Pool
        prefers_local = executor.kind == "auto" and not executor.address and (is_small or not can_start_ray())
        if executor.kind == "local" or prefers_local:
            pool = InProcessPool(setup)
        else:
            digests = code_digests({job.cell for job in jobs if isinstance(job, EpisodeJob)})
            pool = stack.enter_context(ray_pool(replace(setup, code_digests=digests), executor))
        permits = Permits(backbones, resources.concurrency, ledger)
        room = SandboxRoom(pool.cores, pool.memory_mb, executor.sandboxes)
        spent_before = {job_id: row["charged_usd"] for job_id, row in writer.episodes.unfinished.items()}
        backlog = Backlog(permits.endpoints, ledger, room, spent_before, gradebook.judges_of)
        progress = Progress(sum(isinstance(job, EpisodeJob) for job in jobs), ledger, permits)
        stack.callback(progress.close)
        sweep = _Sweep(writer, gradebook, pool, backlog, permits, ledger, progress, supervisors)
        asyncio.run(sweep.run(jobs))


class _Sweep:
    def __init__(
        self,
        writer: StoreWriter,
        gradebook: Gradebook,
        pool: Pool,
        backlog: Backlog,
        permits: Permits,
        ledger: Ledger,
        progress: Progress,
        supervisors: Sequence[Supervisor],
    ) -> None:
        self._writer = writer
        self._gradebook = gradebook
        self._backlog = backlog
        self._ledger = ledger
        self._progress = progress
        self._supervisors = supervisors
        self._health = Health(writer.store.folder, permits.endpoints, self._note_finished, self._stop)
        self._scheduler = Scheduler(pool, backlog, permits, self._health.job_ended)
        self._ended: list[Job] = []
        self._interruptions = 0

    async def run(self, jobs: Sequence[Job]) -> None:
        with on_interruption(self._interrupt):
            self._scheduler.open()
            self._scheduler.add(jobs, lambda job: any(each.holds_back(job) for each in self._supervisors))
            try:
                await self._until_done()
                if self._interruptions:
                    await self._wind_down()
            finally:
                await self._scheduler.close()
        if self._scheduler.fatal:
            raise self._scheduler.fatal
        self._health.release(is_over=True)
        self._store([*self._ended, *(entry.job for entry in self._backlog.running.values())])
        if self._interruptions:
            raise KeyboardInterrupt

    async def _until_done(self) -> None:
        idle = self._scheduler.idle
        started = stored_at = time.monotonic()
        while not (self._interruptions or self._scheduler.fatal or self._is_over()):
            with suppress(TimeoutError):
                await asyncio.wait_for(idle.wait(), _REFRESH_SECONDS)
            self._progress.refresh()
            for supervisor in self._supervisors:
                supervisor.tick(self._scheduler)
            now = time.monotonic()
            soonest, latest = _STORING_SECONDS
            if self._ended and (
                idle.is_set() or now - stored_at > min(soonest + (now - started) / 20, latest)
            ):
                ended, self._ended, stored_at = self._ended, [], now
                verdicts = await asyncio.to_thread(self._store, ended)
                self._backlog.note_graded(job.id for job in ended)
                self._scheduler.add(self._health.admitted(verdicts))
                for supervisor in self._supervisors:
                    supervisor.results_stored(self._scheduler)

    def _stop(self, is_chosen: Callable[[Job], bool], reason: str) -> None:
        self._scheduler.stop(is_chosen, reason)

    def _is_over(self) -> bool:
        self._health.release(is_over=self._scheduler.idle.is_set())
        for supervisor in self._supervisors:
            if self._scheduler.idle.is_set() and not self._ended:
                supervisor.all_settled(self._scheduler)
        return self._scheduler.idle.is_set() and not self._ended

    async def _wind_down(self) -> None:
        say("Stopping. Run the same command to continue from here.")
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._ledger.awaits_settlement and self._interruptions == 1 and time.monotonic() < deadline:
            await asyncio.sleep(_REFRESH_SECONDS / 5)

    def _store(self, jobs: Sequence[Job]) -> list[Job]:
        self._writer.grades.take_in(job.id for job in jobs if isinstance(job, JudgeJob))
        rows = self._writer.episodes.take_in(job.id for job in jobs if isinstance(job, EpisodeJob))
        return store_grades(self._writer, self._gradebook.grade(rows))

    def _note_finished(self, job: Job, finished: Finished) -> None:
        self._ended.append(job)
        self._progress.count(job, finished)
        for supervisor in self._supervisors:
            supervisor.job_ended(self._scheduler, job, finished)

    def _interrupt(self) -> None:
        self._scheduler.hold()
        self._interruptions += 1
        # The third Ctrl-C is the only way to stop a harness that blocks the event loop.
        if self._interruptions > 2:
            raise KeyboardInterrupt
