"""Stops a cell whose episodes keep failing because of the server's set-up. The other cells go on."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path

from harness_core.outcomes import Outcome
from runner.console import say
from runner.execution.pool.jobs import EpisodeJob, Job
from runner.execution.pool.protocol import Finished
from runner.execution.scheduling.endpoint import Endpoint

# This many set-up faults in a row stop a cell or a judge. Each of its jobs that ended normally raises the
# threshold by one, up to the second number, so that a working cell survives a few unlucky tasks.
_FAULTS_THAT_STOP, _MOST_FAULTS_IN_A_ROW = 4, 24


class Health:
    """Sees each ended job before it is counted or stored.

    Tool calls that arrive as plain text are the server's fault only if it never parses any. An episode that
    got only such calls is therefore held. If the server then parses a call of another job, the episode gets
    its original ending back. If the run ends first, it is stored as a set-up fault.
    """

    def __init__(
        self,
        store: Path,
        endpoints: Mapping[str, Endpoint],
        pass_on: Callable[[Job, Finished], None],
        stop: Callable[[Callable[[Job], bool], str], None],
    ) -> None:
        self._store = store
        self._endpoints = endpoints
        self._pass_on = pass_on
        self._stop = stop
        self._decided: Counter[object] = Counter()
        self._faults_in_a_row: Counter[object] = Counter()
        self._stopped: dict[object, str] = {}
        self._held: list[tuple[Job, Finished]] = []

    def job_ended(self, job: Job, finished: Finished) -> None:
        if finished.parser_in_doubt and self._parses_calls(finished):
            finished = self._restored(job)
        if finished.parser_in_doubt:
            self._held.append((job, finished))
        else:
            self._pass_on(job, finished)
        group = _group(job)
        if finished.outcome.is_final:
            self._decided[group] += 1
            self._faults_in_a_row[group] = 0
        elif finished.remedy and group not in self._stopped:
            self._faults_in_a_row[group] += 1
            count = self._faults_in_a_row[group]
            if count >= min(_FAULTS_THAT_STOP + self._decided[group], _MOST_FAULTS_IN_A_ROW):
                self._stop_group(job, finished, count)

    def release(self, is_over: bool) -> None:
        """Passes on the held jobs whose ending is now known. `is_over` means that no job is running."""
        held, self._held = self._held, []
        for job, finished in held:
            if self._parses_calls(finished):
                self.job_ended(job, finished)
            elif is_over:
                self._pass_on(job, finished)
            else:
                self._held.append((job, finished))

    def admitted(self, jobs: list[Job]) -> list[Job]:
        """Filters out the jobs of a judge that has been stopped."""
        return [job for job in jobs if _group(job) not in self._stopped]

    def _parses_calls(self, finished: Finished) -> bool:
        return self._endpoints[finished.parser_in_doubt or ""].replies_seen.has_tool_calls

    def _restored(self, job: Job) -> Finished:
        end = job.restore_own_ending(self._store)
        return Finished(job.id, Outcome(end.name), end.data.get("reason", ""))

    def _stop_group(self, job: Job, finished: Finished, count: int) -> None:
        group = _group(job)
        subject = job.cell.title if isinstance(job, EpisodeJob) else f"Judge {job.backbones[0].name}"
        reason = self._stopped[group] = f"stopped after its server's settings caused {count} errors in a row"
        say(f"{subject} is {reason}: {finished.reason} Then run the same command again.")
        self._stop(lambda other: _group(other) == group, reason)


def _group(job: Job) -> object:
    return job.cell if isinstance(job, EpisodeJob) else job.labels["grader_id"]
