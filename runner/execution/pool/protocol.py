"""What the driver and a worker tell each other, in batches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness_core.backbones.backbone import Connection
from harness_core.backbones.gate import CallReport, Permit, Reserve
from harness_core.outcomes import Ended, Outcome
from runner.execution.pool.jobs import Job


@dataclass(frozen=True)
class Setup:
    store: Path
    connections: Mapping[str, Connection]
    import_paths: tuple[str, ...]
    # Files that the driver has just written, which every worker must be able to see.
    shared_files: tuple[Path, ...] = ()
    # The hash of each of the user's classes, which a worker must get too when it imports the class.
    code_digests: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class PermitRequest:
    job_id: str
    ticket: int
    reserve: Reserve


@dataclass(frozen=True, slots=True)
class Refusal:
    ticket: int
    ending: Ended


@dataclass(frozen=True, slots=True)
class Withdraw:
    """The job no longer wants the permit that it asked for."""

    ticket: int


@dataclass(frozen=True, slots=True)
class Stop:
    """Cancels one job. What it has done stays in its journal."""

    job_id: str
    reason: str


@dataclass(frozen=True, slots=True)
class Finished:
    job_id: str
    outcome: Outcome
    reason: str = ""
    # The store cannot be written, so the run cannot go on.
    is_fatal: bool = False
    # `Scheduler.stop` ended it, perhaps before it had started.
    was_stopped: bool = False
    # If the server's set-up caused the ending, what the user should change.
    remedy: str | None = None
    # Set if all of the job's tool calls arrived as plain text: the endpoint that sent them. See `Health`.
    parser_in_doubt: str | None = None


Order = Job | Permit | Refusal | Stop
News = PermitRequest | Withdraw | CallReport | Finished
