"""Checks all that a run needs, and names the remedy for what is lacking."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from harness_core.backbones.backbone import Backbone, Connection
from harness_core.backbones.client import ModelClient
from harness_core.backbones.gate import CallReport, Permit, Reserve
from harness_core.budget import Budget
from harness_core.cache import cache_folder
from harness_core.episode import Attempt, Episode
from harness_core.errors import BadInput
from harness_core.messages import Message, ToolSchema
from harness_core.outcomes import Ended
from harness_core.secrets import keep_secret, redact
from harness_core.task import Task
from harness_core.trace.journal import Journal
from harness_core.trace.recorder import Recorder
from runner.cli.progress import printable
from runner.execution.launch import build_indexes
from runner.planning.checks import backbone_checks, distinct, machine_checks, task_checks
from runner.planning.forecast import outlooks
from runner.planning.grid import Grid
from runner.planning.plan import gather, make_plan

_LEAST_FREE_GB = 1
_PING = ToolSchema(
    "ping", "Check the connection.", {"type": "object", "properties": {"word": {"type": "string"}}}
)
_PROBE = {"tries": 2, "call_seconds": 120}


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warn", "FAIL"]
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        detail = printable(redact(self.detail)).replace("\n", "\n      ")
        return f"{self.status:<5} {self.subject}{': ' if detail else ''}{detail}"


def diagnose(grid: Grid) -> Iterator[Finding]:
    for name, folder in (("output_dir", grid.settings.output_dir), ("cache", cache_folder())):
        yield _find(f"disk for {name}", partial(_check_disk, folder))
    yield _find("data and cells", partial(_check_data, grid))
    for subject, check in machine_checks(grid.cells):
        yield _find(subject, check)
    for harness in {cell.harness.name: cell.harness for cell in grid.cells}.values():
        yield from (Finding("warn", f"harness {harness.name}", warning) for warning in harness.warnings())
    for backbone in distinct([*(each for cell in grid.cells for each in cell.backbones), *grid.judges]):
        findings = [_find(*check) for check in backbone_checks([backbone], grid.settings.max_cost_usd)]
        yield from (finding for finding in findings if finding.status == "FAIL")
        if findings[0].status == "ok":
            yield _find(findings[0].subject, partial(_check_round_trip, backbone))


def _find(subject: str, check: Callable[[], str | None]) -> Finding:
    try:
        return Finding("ok", subject, check() or "")
    except BadInput as error:
        return Finding("FAIL", subject, str(error))


def _check_disk(folder: Path) -> str:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise BadInput(f"{existing} is not a folder that you can write to. Choose another.")
    free_gb = shutil.disk_usage(existing).free / 1e9
    if free_gb < _LEAST_FREE_GB:
        raise BadInput(f"{folder} has {free_gb:.1f} GB free. Make room, or choose another folder.")
    return f"{free_gb:,.0f} GB free"


def _check_data(grid: Grid) -> str:
    plan = make_plan(grid)
    build_indexes(outlooks(plan, None))
    plan.require_judges()
    gather(check for _, check in task_checks(plan.cells))
    return ", ".join(f"{len(data.selected)} tasks of {data.benchmark.name}" for data in plan.benchmarks)


class _NoLimits:
    async def admit(self, reserve: Reserve) -> Permit:
        return Permit(0)

    def report(self, report: CallReport) -> None:
        pass


def _check_round_trip(backbone: Backbone) -> str:
    with backbone.serving() as connection, tempfile.TemporaryDirectory() as folder:
        keep_secret(connection.get("api_key"))
        backbone.prepare_worker()
        try:
            return asyncio.run(_round_trip(backbone.model_copy(update=_PROBE), connection, Path(folder)))
        except Ended as ended:
            raise BadInput(
                f"{ended.reason}\nCheck its model, its base_url and the key that its api_key_env names."
            ) from None


async def _round_trip(backbone: Backbone, connection: Connection, folder: Path) -> str:
    tools = [_PING]
    with Journal(folder / "journal") as journal:
        client = ModelClient(_NoLimits(), {backbone.endpoint: connection}, journal)
        episode = Episode(
            Task("doctor", ""), backbone, Budget(), Attempt(client, Recorder(journal, folder), folder)
        )
        history = [Message("user", "Call the tool ping with the word hello. Then say what it returned.")]
        reply = (await episode.ask_model(history, tools)).message
        if not reply.tool_calls:
            raise BadInput(
                "It answered, but called no tool. Turn on the server's tool calling (vLLM: "
                "--enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja), "
                "or use harness=direct."
            )
        results = [Message("tool", "pong", call_id=call.id) for call in reply.tool_calls]
        await episode.ask_model([*history, reply, *results], tools)
    window = f"{backbone.window:,} tokens" if backbone.window else "unknown"
    price = "known" if backbone.rates.is_known else "unknown"
    return f"a tool call went there and back; window {window}; price {price}"
