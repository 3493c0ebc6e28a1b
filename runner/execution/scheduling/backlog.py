"""Jobs that have not started, and the choice of the next one."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from harness_core.backbones.backbone import Backbone
from harness_core.messages import Usage
from harness_core.sandboxes.sandbox import SandboxBackend
from runner.execution.pool.jobs import EpisodeJob, Job
from runner.execution.pool.pool import Link, this_machine
from runner.execution.scheduling.endpoint import Endpoint
from runner.execution.scheduling.ledger import Ledger

MOST_JOBS_IN_FLIGHT = 2048
# A permit is the right to have one call in flight. Slightly more jobs run than there are permits, so that a
# request is ready whenever a permit comes free.
_JOBS_PER_PERMIT = 1.25
# At an endpoint that refuses at random, jobs that are backing off are replaced by others, up to this many.
_MOST_RESTING_PER_PERMIT = 3
# Once only this many jobs per permit are left, all start and share the permits. Otherwise the endpoint would
# sit idle while the last few finish.
_LAST_JOBS_PER_PERMIT = 2
# With fewer permits than this, little capacity is wasted, and it is better to keep the jobs in order.
_PERMITS_WORTH_FILLING = 5
# Under a cap, a job's cost is guessed from these two until a job of the same kind has finished.
_TYPICAL_TURN = Usage(input_tokens=20_000, output_tokens=1_000)
_TYPICAL_TURNS = 30
# After that, it is expected to cost this multiple of the mean so far.
_COST_MARGIN = 1.5


@dataclass(frozen=True)
class SandboxRoom:
    cores: float
    memory_mb: float
    # `executor.sandboxes`. If it is set, cores and memory are not checked.
    count: int | None = None


@dataclass(eq=False)
class Entry:
    job: Job
    order: int
    link: Link | None = None
    spent: float = 0.0
    calls: int = 0
    workers_lost: int = 0
    # Why it is being stopped, if it is.
    stop_reason: str | None = None
    endpoints: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.endpoints = tuple(dict.fromkeys(backbone.endpoint for backbone in self.job.backbones))

    @property
    def kind(self) -> object:
        """Jobs of one kind cost about the same."""
        return self.job.cell if isinstance(self.job, EpisodeJob) else self.endpoints


class Backlog:
    """Jobs start in the order given, except that one endpoint's trouble holds up no other's jobs."""

    def __init__(
        self,
        endpoints: Mapping[str, Endpoint],
        ledger: Ledger,
        room: SandboxRoom,
        spent_before: Mapping[str, float],
        judges_of: Callable[[str], Sequence[Backbone]] = lambda episode_id: (),
    ) -> None:
        """`spent_before` is each job's cost in earlier runs, without which resumed jobs would look cheap."""
        self.running: dict[str, Entry] = {}
        # The largest reserve that an episode's call, and a judge's call, has needed. That much must be left
        # under the cap for the last call to be sent, although it will cost less.
        self._room_for_a_turn = self._room_for_a_verdict = 0.0
        self._judges_of = judges_of
        # The judges whose verdicts still have to be paid for, by the id of the started episode or judge job.
        self._owed: dict[str, Sequence[Backbone]] = {}
        self._owed_by_endpoint: Counter[str] = Counter()
        # Episodes that have ended, and whose verdicts have not been added yet.
        self._ungraded: set[str] = set()
        self._endpoints = endpoints
        self._ledger = ledger
        self._room = room
        self._rooms: dict[int, SandboxRoom] = {}
        self._spent_before = spent_before
        self._orders = itertools.count()
        self._queues: dict[tuple[object, ...], deque[Entry]] = defaultdict(deque)
        self._running_by_endpoint: Counter[str] = Counter()
        self._sandboxed: list[Entry] = []
        self._finished_costs: dict[object, tuple[int, float]] = {}

    def add(self, job: Job) -> None:
        is_episode = isinstance(job, EpisodeJob)
        # Verdicts go first, so that episodes that were paid for reach the table.
        entry = Entry(
            job, next(self._orders) if is_episode else -1, spent=self._spent_before.get(job.id, 0.0)
        )
        self._queue(entry).append(entry)
        if not is_episode:
            self._owe(job.id, job.backbones)

    def note_call(self, entry: Entry, least_cost: float) -> None:
        entry.calls += 1
        if isinstance(entry.job, EpisodeJob):
            self._room_for_a_turn = max(self._room_for_a_turn, least_cost)
        else:
            self._room_for_a_verdict = max(self._room_for_a_verdict, least_cost)

    def note_graded(self, job_ids: Iterable[str]) -> None:
        """Releases the money kept for grading these jobs. Their judge jobs, added next, keep it again."""
        for job_id in job_ids:
            self._ungraded.discard(job_id)
            self._owe(job_id, ())

    def put_back(self, entry: Entry) -> None:
        self._queue(entry).appendleft(entry)

    def remove_unstarted(self, is_chosen: Callable[[Job], bool]) -> list[Job]:
        removed: list[Job] = []
        for key, queue in self._queues.items():
            self._queues[key] = deque()
            for entry in queue:
                if is_chosen(entry.job):
                    removed.append(entry.job)
                    self._owe(entry.job.id, ())
                else:
                    self._queues[key].append(entry)
        return removed

    def start_next(self) -> Entry | None:
        if len(self.running) >= MOST_JOBS_IN_FLIGHT:
            return None
        heads = [queue[0] for queue in self._queues.values() if queue and self._can_start(queue[0])]
        if not heads:
            return None
        entry = min(heads, key=lambda head: head.order)
        self._queue(entry).popleft()
        self.running[entry.job.id] = entry
        if isinstance(entry.job, EpisodeJob):
            self._owe(entry.job.id, self._judges_of(entry.job.id))
        if entry.job.environment:
            self._sandboxed.append(entry)
        else:
            self._running_by_endpoint.update(entry.endpoints)
        return entry

    def end(self, job_id: str, is_finished: bool) -> Entry:
        entry = self.running.pop(job_id)
        if entry.job.environment:
            self._sandboxed.remove(entry)
        else:
            self._running_by_endpoint.subtract(entry.endpoints)
        for key in entry.endpoints:
            self._endpoints[key].suspects.pop(job_id, None)
            self._endpoints[key].resting.discard(job_id)
        if is_finished:
            count, total = self._finished_costs.get(entry.kind, (0, 0.0))
            self._finished_costs[entry.kind] = count + 1, total + entry.spent
        if is_finished and isinstance(entry.job, EpisodeJob) and self._owed.get(job_id):
            self._ungraded.add(job_id)
        else:
            self._owe(job_id, ())
        return entry

    def unstarted(self) -> Iterator[Entry]:
        return itertools.chain.from_iterable(self._queues.values())

    def awaited_endpoints(self) -> set[str]:
        """The endpoints that still have jobs waiting to start."""
        return {key for queue in self._queues.values() if queue for key in queue[0].endpoints}

    def _queue(self, entry: Entry) -> deque[Entry]:
        return self._queues[entry.endpoints, entry.job.shelf, entry.job.environment is None]

    def _can_start(self, entry: Entry) -> bool:
        for key in entry.endpoints:
            endpoint = self._endpoints[key]
            # Jobs whose requests keep failing are not counted, so that others can start. Nor are sandbox
            # jobs, which spend little of their time in calls and are limited by cores and memory instead.
            healthy = self._running_by_endpoint[key] - len(endpoint.suspects)
            limit = endpoint.limit.value
            # Such an endpoint has room for other jobs while the refused ones back off.
            if endpoint.limit.has_stray_refusals:
                healthy -= min(len(endpoint.resting), limit * _MOST_RESTING_PER_PERMIT)
            is_full = not entry.job.environment and healthy >= int(limit * _JOBS_PER_PERMIT)
            is_among_the_last = len(self._queue(entry)) <= limit * _LAST_JOBS_PER_PERMIT
            if endpoint.given_up or (is_full and not (is_among_the_last and limit >= _PERMITS_WORTH_FILLING)):
                return False
        return self._has_sandbox_room(entry) and self._can_pay_for(entry)

    def _has_sandbox_room(self, entry: Entry) -> bool:
        job = entry.job
        if job.environment is None or not self._sandboxed:
            return True
        backend = job.cell.sandbox if isinstance(job, EpisodeJob) else None
        if backend and backend.most_in_use is not None:
            sharing = [
                e for e in self._sandboxed if isinstance(e.job, EpisodeJob) and e.job.cell.sandbox == backend
            ]
            if len(sharing) >= backend.most_in_use:
                return False
        if self._room.count is not None:
            return len(self._sandboxed) < self._room.count
        needs = [each.job.environment for each in (*self._sandboxed, entry) if each.job.environment]
        cpus, memory_mb = map(sum, zip(*(need.expected_use for need in needs), strict=True))
        room = self._room_of(backend) if backend else self._room
        return cpus <= room.cores and memory_mb <= room.memory_mb

    def _room_of(self, backend: SandboxBackend) -> SandboxRoom:
        """The room for this back end. An engine in a VM, like Docker Desktop's, has only part of the host."""
        if id(backend) not in self._rooms:
            here = this_machine()
            cores, memory = (
                min(own / all_, 1) for own, all_ in zip(backend.capacity() or here, here, strict=True)
            )
            self._rooms[id(backend)] = SandboxRoom(self._room.cores * cores, self._room.memory_mb * memory)
        return self._rooms[id(backend)]

    def _can_pay_for(self, entry: Entry) -> bool:
        """Whether the cap probably has room to finish and grade this job as well as the running ones."""
        if self._ledger.cap is None or not self._expected_cost(entry):
            return True
        if self._ledger.is_exhausted:
            return entry.order < 0  # A verdict may still fit under the cap where an episode's turn did not.
        expected = [(self._expected_cost(other), other.spent) for other in self.running.values()]
        committed = sum(max(cost - spent, cost / _TYPICAL_TURNS) for cost, spent in expected)
        needed = committed + self._expected_cost(entry)
        if not isinstance(entry.job, EpisodeJob):
            return not committed or needed + self._room_for_a_verdict <= self._ledger.left(for_a_verdict=True)
        needed += self._room_for_a_turn + sum(map(self._verdict_cost, self._judges_of(entry.job.id)))
        return not (committed or self._ungraded) or needed <= self._ledger.left(for_a_verdict=False)

    def _owe(self, job_id: str, judges: Sequence[Backbone]) -> None:
        """Sets money aside for these judges' verdicts on a job, in place of any earlier amount for it."""
        if self._ledger.cap is None:
            return
        self._owed_by_endpoint.subtract(judge.endpoint for judge in self._owed.pop(job_id, ()))
        if judges:
            self._owed[job_id] = judges
            self._owed_by_endpoint.update(judge.endpoint for judge in judges)
        owed = +self._owed_by_endpoint
        kept = sum(count * self._verdict_cost(self._endpoints[key].backbone) for key, count in owed.items())
        kept += self._room_for_a_verdict * bool(owed)
        if any((key,) not in self._finished_costs for key in owed):
            # Until a verdict's cost is known, the guess must not keep the first episode from running.
            kept = min(kept, self._ledger.left(for_a_verdict=True) / 2)
        self._ledger.kept_for_verdicts = max(kept, 0.0)

    def _verdict_cost(self, judge: Backbone) -> float:
        return self._measured_cost((judge.endpoint,)) or judge.rates.cost(_TYPICAL_TURN) or 0.0

    def _measured_cost(self, kind: object) -> float:
        count, total = self._finished_costs.get(kind, (0, 0.0))
        return total and _COST_MARGIN * total / count

    def _expected_cost(self, entry: Entry) -> float:
        if measured := self._measured_cost(entry.kind):
            return measured
        job = entry.job
        turns = 1
        if isinstance(job, EpisodeJob) and "turns" in job.cell.uses:
            turns = min(job.cell.budget.turns or _TYPICAL_TURNS, _TYPICAL_TURNS)
        return turns * max(
            (backbone.rates.cost(_TYPICAL_TURN) or 0.0 for backbone in job.backbones), default=0.0
        )
