"""The interface for anything that watches a run and may stop a part of it."""

from runner.execution.pool.jobs import Job
from runner.execution.pool.protocol import Finished
from runner.execution.scheduling.scheduler import Scheduler


class Supervisor:
    """Override the methods that you need, and call `scheduler.stop` from them.

    They run on the driver's event loop, so they must be quick.
    """

    def holds_back(self, job: Job) -> bool:
        """Whether this job, one of the run's initial ones, must wait for `scheduler.release`."""
        return False

    def job_ended(self, scheduler: Scheduler, job: Job, finished: Finished) -> None:
        """Called as soon as a job ends, before another takes its place."""

    def results_stored(self, scheduler: Scheduler) -> None:
        """Called after a batch of ended jobs was written to the store and graded."""

    def all_settled(self, scheduler: Scheduler) -> None:
        """Called when nothing is left to run or store. The run then ends, unless this adds jobs."""

    def tick(self, scheduler: Scheduler) -> None:
        """Called a few times a second."""
