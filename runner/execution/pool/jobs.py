"""What a worker does with a job: one episode, or one verdict of a judge."""

import asyncio
import secrets
import tempfile
import traceback
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from evaluators.benchmarks.benchmark import Collected, Item
from evaluators.scoring.grader import Grader, Key, Submission, Ungraded
from evaluators.store import ARTIFACTS
from harness_core.backbones import text_calls
from harness_core.backbones.backbone import Backbone, Connection
from harness_core.backbones.client import ModelClient
from harness_core.backbones.gate import Gate
from harness_core.branches import ungrouped
from harness_core.budget import Budget
from harness_core.corpus.retrievers.retriever import IndexedCorpus
from harness_core.episode import Attempt, Episode
from harness_core.file_watch import Reader
from harness_core.harnesses.harness import play
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.sandbox import Environment, attributed
from harness_core.secrets import redact
from harness_core.source_code import describe_crash
from harness_core.task import SANDBOX_WORLDS, Task
from harness_core.trace.events import Event, Kind
from harness_core.trace.journal import Journal
from harness_core.trace.recorder import Recorder
from harness_core.trace.replay import Diverged
from runner.planning.cell import Cell


@dataclass(frozen=True, eq=False)
class Job(ABC):
    # The store's data set that its row goes into.
    shelf: ClassVar[str]

    id: str
    # The columns that say which episode or grade this is.
    labels: dict[str, Any]

    @property
    @abstractmethod
    def backbones(self) -> list[Backbone]: ...

    @property
    def environment(self) -> Environment | None:
        """What it asks of its sandbox, or `None` if it needs no sandbox."""
        return None

    async def perform(self, store: Path, gate: Gate, connections: Mapping[str, Connection]) -> Event:
        """Runs the job, resuming from its journal if it can, and returns the event that ends the attempt."""
        with self._journal(store) as journal:
            last = journal.events[-1] if journal.events else None
            if last and last.kind == Kind.END and Outcome(last.name).is_final:
                return last  # The job had finished, but its worker died before reporting that.
            if not (self._can_resume(last) and journal.continue_attempt()):
                journal.start_attempt(self.labels)
            while True:
                scratch = tempfile.TemporaryDirectory(prefix="harnessgrid-", ignore_cleanup_errors=True)
                client, recorder = (
                    ModelClient(gate, connections, journal),
                    Recorder(journal, store / "images"),
                )
                attempt = Attempt(client, recorder, Path(scratch.name), endpoints=connections)
                try:
                    with ungrouped():
                        end = await self._attempt(attempt, store)
                except Diverged:
                    journal.start_attempt(self.labels)
                    continue
                except Ended as ended:
                    end = _ending(
                        ended.outcome, ended.reason, **({"remedy": ended.remedy} if ended.remedy else {})
                    )
                except Exception as error:
                    end = _ending(
                        Outcome.CRASHED, describe_crash(error), traceback=redact(traceback.format_exc())
                    )
                finally:
                    await attempt.branches.close()
                    scratch.cleanup()
                end.seconds = attempt.clock.seconds
                if Outcome(end.name).is_final and (endpoint := attempt.calls_as_text.endpoint):
                    end = _blaming_the_parser(end, endpoint)
                journal.append(end)
                return end

    def record_stop(self, store: Path, reason: str) -> Event:
        """Ends the attempt of a job that was cancelled, so that its row says why."""
        with self._journal(store) as journal:
            journal.append(end := _ending(Outcome.INTERRUPTED, reason))
        return end

    def restore_own_ending(self, store: Path) -> Event:
        """Undoes `_blaming_the_parser`, once the server has shown that it can parse tool calls."""
        with self._journal(store) as journal:
            blame = journal.events[-1]
            journal.append(end := Event(Kind.END, seconds=blame.seconds, **blame.data["own_ending"]))
        return end

    def _journal(self, store: Path) -> Journal:
        return Journal(store / "journals" / self.shelf / f"{self.id}.jsonl")

    @abstractmethod
    def _can_resume(self, last: Event | None) -> bool: ...

    @abstractmethod
    async def _attempt(self, attempt: Attempt, store: Path) -> Event: ...


@dataclass(frozen=True, eq=False)
class EpisodeJob(Job):
    shelf = "episodes"

    cell: Cell
    # Without its answer key, which a worker must never see.
    item: Item
    index: IndexedCorpus | None
    benchmark_reader: Reader

    @classmethod
    def for_task(
        cls, episode_id: str, repeat: int, cell: Cell, item: Item, index: IndexedCorpus | None
    ) -> Self:
        """Leaves out the item's answer key, and its list of documents, for which the index stands."""
        labels = {"episode_id": episode_id, **cell.labels, "task_id": item.task.id, "repeat": repeat}
        item = replace(item, key=Key(), corpus=None)
        return cls(episode_id, labels, cell, item, index, cell.benchmark.reader(item))

    @property
    def backbones(self) -> list[Backbone]:
        return [*self.cell.backbones, *self.cell.benchmark.backbones]

    @property
    def environment(self) -> Environment | None:
        return (self.item.environment or Environment()) if self.cell.needs_sandbox else None

    def _can_resume(self, last: Event | None) -> bool:
        if last and "parser_in_doubt" in last.data:
            return False  # A replay would bring the same unparsed replies.
        return self.cell.harness.can_resume(self.cell.benchmark.world)

    async def _attempt(self, attempt: Attempt, store: Path) -> Event:
        cell, item = self.cell, self.item
        attempt.total_tokens = cell.budget.total_tokens if "total_tokens" in cell.uses else None
        attempt.usd = cell.budget.usd if "usd" in cell.uses else None
        corpus = None
        if self.index:
            from harness_core.corpus.corpus import Corpus  # It loads bm25s and SciPy.

            corpus = Corpus.open(self.index)
        episode = Episode(item.task, cell.backbone, cell.budget, attempt, corpus)
        episode.is_closed_book = cell.benchmark.world == "closed_book"
        # Each attempt has a folder of its own, so that copying one store into another overwrites none.
        artifacts = store / ARTIFACTS / f"{self.id}-{secrets.token_hex(4)}"
        async with AsyncExitStack() as stack:
            stack.enter_context(self.benchmark_reader.watching(store))
            if cell.needs_sandbox:
                # The first episode of an agent CLI writes the whole corpus out as files.
                mounts = await asyncio.to_thread(cell.harness.mounts, episode)
                opening = cell.benchmark.open_sandbox(item, cell.sandbox.hiding(store), mounts)
                episode.sandbox = await stack.enter_async_context(opening)
            phase, collected, seconds_used = 0, Collected(has_next_phase=True), 0.0
            while collected.has_next_phase:
                await cell.benchmark.prepare(item, episode, phase)
                started = attempt.clock.seconds
                with cell.reader.watching(store):
                    end = await self._run_harness(episode, seconds_used)
                seconds_used += attempt.clock.seconds - started
                collected = await cell.benchmark.collect(item, episode, phase, collected.data, artifacts)
                phase += 1
        end.data["collected"] = collected.data
        if artifacts.exists():
            end.data["artifacts"] = artifacts.name
        return end

    async def _run_harness(self, episode: Episode, seconds_used: float) -> Event:
        """Returns the ending if the model decided it. Any other, such as a provider's error, is raised."""
        # A task's own time limit applies to each phase. `budget.task_seconds` covers all phases together.
        seconds = episode.task.seconds
        if self.cell.budget.task_seconds and "task_seconds" in self.cell.uses:
            seconds = max(self.cell.budget.task_seconds - seconds_used, 0)
        out_of_time = (
            Outcome.TIMEOUT if self.cell.benchmark.world in SANDBOX_WORLDS else Outcome.BUDGET_EXHAUSTED
        )
        try:
            async with episode.clock.limit(seconds, out_of_time):
                answer = await play(self.cell.harness, episode)
        except Ended as ended:
            if not (ending := await attributed(ended, episode.sandbox)).outcome.is_final:
                raise
            return _ending(ending.outcome, ending.reason)
        return Event(Kind.END, name=Outcome.ANSWERED, text=answer.text, data={"citations": answer.citations})


@dataclass(frozen=True, eq=False)
class JudgeJob(Job):
    shelf = "grades"

    grader: Grader
    judge: Backbone
    submission: Submission
    reader: Reader

    @property
    def backbones(self) -> list[Backbone]:
        return [self.judge]

    def _can_resume(self, last: Event | None) -> bool:
        # A replay of replies that held no verdict would only fail again.
        return not (last and last.data.get("no_verdict"))

    async def _attempt(self, attempt: Attempt, store: Path) -> Event:
        task = Task(self.submission.episode_id, self.submission.question)
        try:
            with self.reader.watching(store):
                grade = await self.grader.judge(
                    self.submission, Episode(task, self.judge, Budget(), attempt, role="judge")
                )
        except (Ungraded, Ended) as error:
            if isinstance(error, Ended) and not error.outcome.is_final:
                raise
            return _ending(Outcome.PROVIDER_ERROR, f"the judge gave no verdict: {error}", no_verdict=True)
        return _ending(Outcome.ANSWERED, grade.reason, metrics=grade.metrics)


def _blaming_the_parser(end: Event, endpoint: str) -> Event:
    fault = Ended(Outcome.PROVIDER_ERROR, text_calls.REASON, text_calls.REMEDY)
    own = {"name": end.name, "text": end.text, "data": end.data}
    blame = _ending(
        fault.outcome, fault.reason, remedy=fault.remedy, parser_in_doubt=endpoint, own_ending=own
    )
    return replace(blame, seconds=end.seconds)


def _ending(outcome: Outcome, reason: str, **data: Any) -> Event:
    return Event(Kind.END, name=outcome, data={"reason": redact(reason), **data})
