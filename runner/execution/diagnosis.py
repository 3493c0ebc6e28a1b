"""The checks of `harnessgrid doctor`: everything that a run needs, with a remedy for each problem."""

import asyncio
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from harness_core.backbones.backbone import Backbone, Connection
from harness_core.backbones.client import ModelClient
from harness_core.budget import Budget
from harness_core.cache import cache_folder
from harness_core.episode import Attempt, Episode
from harness_core.errors import BadInput
from harness_core.messages import Message, ToolSchema
from harness_core.outcomes import Ended
from harness_core.secrets import keep_secret
from harness_core.task import Task
from harness_core.trace.journal import Journal
from harness_core.trace.recorder import Recorder
from runner.console import printable
from runner.execution.pool.jobs import EpisodeJob
from runner.execution.preparation import make_jobs
from runner.execution.rehearsal import CHECK_THE_SETTINGS, NO_TOOL_CALL, RehearsalGate, rehearse
from runner.planning.cell import distinct
from runner.planning.checks import backbone_checks, check_writable, machine_checks, task_checks
from runner.planning.first_checks import check_inputs
from runner.planning.forecast import outlooks
from runner.planning.grid import Grid
from runner.planning.plan import gather, make_plan

_LEAST_FREE_GB = 1
_PING = ToolSchema(
    "ping", "Check the connection.", {"type": "object", "properties": {"word": {"type": "string"}}}
)
# Settings that make a check fail quickly instead of waiting out an outage.
_PROBE = {"tries": 2, "outage_seconds": 5}


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warn", "FAIL"]
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        detail = printable(self.detail).replace("\n", "\n      ")
        return f"{self.status:<5} {self.subject}{': ' if detail else ''}{detail}"


def diagnose(grid: Grid) -> Iterator[Finding]:
    for name, folder in (("output_dir", grid.settings.output_dir), ("cache", cache_folder())):
        yield _find(f"disk for {name}", partial(_check_disk, name, folder))
    usable = []
    for backbone in distinct([*(each for cell in grid.cells for each in cell.backbones), *grid.judges]):
        findings = [_find(*check) for check in backbone_checks([backbone], grid.settings.max_cost_usd)]
        yield from (finding for finding in findings if finding.status == "FAIL")
        if findings[0].status == "ok":
            usable.append(backbone)
    is_machine_ready = True
    for subject, check in machine_checks(grid.cells):
        yield (finding := _find(subject, check))
        is_machine_ready &= finding.status == "ok"
    # This comes after the quick checks, since it may download the data.
    jobs: list[EpisodeJob] = []
    yield _find("data and cells", partial(_check_data, grid, jobs))
    for harness in {cell.harness.name: cell.harness for cell in grid.cells}.values():
        yield from (Finding("warn", f"harness {harness.name}", warning) for warning in harness.warnings())
    for harness in distinct(cell.harness for cell in grid.cells):
        for fault in dict.fromkeys(harness.faults()):
            yield Finding("FAIL", f"harness {harness.name}", fault)
            jobs = [job for job in jobs if job.cell.harness is not harness]
    jobs = [job for job in jobs if job.cell.backbones and (is_machine_ready or not job.cell.needs_sandbox)]
    yield from _diagnose_backbones(grid, usable, jobs)


def _diagnose_backbones(grid: Grid, backbones: list[Backbone], jobs: list[EpisodeJob]) -> Iterator[Finding]:
    cap = grid.settings.max_cost_usd
    gate = RehearsalGate() if cap is None else RehearsalGate(usd_left=cap)
    played = {job.cell.backbone.endpoint for job in jobs if job.cell.calls_its_backbone}
    connections: dict[str, Connection] = {}
    with ExitStack() as stack:

        def connect(backbone: Backbone) -> str:
            if backbone.endpoint not in connections:
                connections[backbone.endpoint] = stack.enter_context(backbone.serving())
                keep_secret(connections[backbone.endpoint].get("api_key"))
                backbone.prepare_worker()
            window = f"{backbone.window:,} tokens" if backbone.window else "unknown"
            facts = f"window {window}; price {'known' if backbone.rates.is_known else 'unknown'}"
            if backbone.endpoint in played:
                return facts
            return f"{_check_round_trip(backbone, gate, connections[backbone.endpoint])}; {facts}"

        for backbone in backbones:
            yield _find(f"backbone {backbone.name}", partial(connect, backbone))
        for job in jobs:
            if all(backbone.endpoint in connections for backbone in job.backbones):
                yield from _rehearsal_findings(job, gate, connections)


def _rehearsal_findings(
    job: EpisodeJob, gate: RehearsalGate, connections: dict[str, Connection]
) -> Iterator[Finding]:
    subject = "harness {harness} on {benchmark} with backbone {backbone}".format(**job.cell.labels)
    try:
        summary, warnings = rehearse(job, gate, connections)
    except BadInput as error:
        yield Finding("FAIL", subject, str(error))
    else:
        yield Finding("warn" if warnings else "ok", subject, "\n".join([summary, *warnings]))


def _find(subject: str, check: Callable[[], str | None]) -> Finding:
    try:
        return Finding("ok", subject, check() or "")
    except BadInput as error:
        return Finding("FAIL", subject, str(error))


def _check_disk(name: str, folder: Path) -> str:
    free_gb = shutil.disk_usage(check_writable(name, folder)).free / 1e9
    if free_gb < _LEAST_FREE_GB:
        raise BadInput(f"{folder} has {free_gb:.1f} GB free. Make room, or choose another folder.")
    return f"{free_gb:,.0f} GB free"


def _check_data(grid: Grid, jobs: list[EpisodeJob]) -> str:
    """Adds to `jobs` one episode for each backbone, harness and kind of task."""
    check_inputs(grid)
    plan = make_plan(grid)
    all_jobs = make_jobs(outlooks(plan, None), None)
    gather(check for _, check in task_checks(plan.cells))
    firsts: dict[tuple[str, ...], EpisodeJob] = {}
    for job in all_jobs:
        cell = job.cell
        firsts.setdefault(
            (cell.backbone.name, cell.backbone.endpoint, cell.harness.name, cell.benchmark.world), job
        )
    for job in firsts.values():
        impatient = job.cell.backbone.model_copy(update=_PROBE)
        jobs.append(replace(job, cell=replace(job.cell, backbone=impatient)))
    return ", ".join(f"{len(data.selected)} tasks of {data.benchmark.name}" for data in plan.benchmarks)


def _check_round_trip(backbone: Backbone, gate: RehearsalGate, connection: Connection) -> str:
    """Tests one tool call, for a backbone that no harness rehearses with, such as a judge."""
    gate.replies, gate.failures = 0, []
    with tempfile.TemporaryDirectory() as folder:
        try:
            asyncio.run(_round_trip(backbone.model_copy(update=_PROBE), gate, connection, Path(folder)))
        except Ended as ended:
            raise BadInput(f"{ended.reason}\n{CHECK_THE_SETTINGS}") from None
    return "tool calling works"


async def _round_trip(backbone: Backbone, gate: RehearsalGate, connection: Connection, folder: Path) -> None:
    tools = [_PING]
    with Journal(folder / "journal") as journal:
        client = ModelClient(gate, {backbone.endpoint: connection}, journal)
        episode = Episode(
            Task("doctor", ""), backbone, Budget(), Attempt(client, Recorder(journal, folder), folder)
        )
        history = [Message("user", "Call the tool ping with the word hello. Then say what it returned.")]
        reply = (await episode.ask_model(history, tools)).message
        if not reply.tool_calls:
            raise BadInput(NO_TOOL_CALL)
        results = [Message("tool", "pong", call_id=call.id) for call in reply.tool_calls]
        await episode.ask_model([*history, reply, *results], tools)
