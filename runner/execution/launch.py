"""Runs what the store lacks of a plan, after checking all that can be checked for free."""

import dataclasses
import sys
from collections.abc import Sequence
from functools import partial

from evaluators.scoring.grader import Key
from evaluators.scoring.grading import Gradebook
from evaluators.store import Store
from harness_core.corpus.documents.conversion import convert_together, reading_report
from harness_core.corpus.retrievers.bm25.retriever import BM25
from harness_core.corpus.retrievers.retriever import IndexedCorpus, Retriever
from harness_core.corpus.source import CorpusSource
from harness_core.errors import BadInput
from runner.cli.cell_lines import cell_lines
from runner.cli.progress import say
from runner.execution.pool.jobs import EpisodeJob
from runner.execution.racing import Referee, record_eliminations
from runner.execution.scheduling.supervisor import Supervisor
from runner.execution.sweep import Resources, carry_out, store_grades
from runner.execution.withdrawing import WithdrawalWatcher
from runner.planning import plan_text
from runner.planning.checks import backbone_checks, distinct, machine_checks, task_checks
from runner.planning.forecast import Outlook, outlooks
from runner.planning.plan import Plan, gather
from runner.planning.race import without_eliminated
from runner.storage.indexing_costs import IndexingMeter
from runner.storage.writer import writing

_LARGE_PLAN_EPISODES = 50


def run_plan(plan: Plan, may_ask: bool) -> Store:
    grid, settings = plan.grid, plan.grid.settings
    plan.require_judges()
    _check_store_is_no_corpus(plan)
    with writing(settings.output_dir, runs_episodes=True) as writer:
        ahead = outlooks(plan, writer.store)
        cells = [each.planned.cell for each in ahead if each.new]
        judges = [grading.judge for grading in plan.gradings if grading.judge]
        judges += [judge for cell in cells for judge in cell.benchmark.backbones]
        backbones = distinct(
            [backbone for cell in cells for backbone in cell.backbones] + judges * bool(cells)
        )
        checks = [*machine_checks(cells), *task_checks([each.planned for each in ahead if each.new])]
        gather(check for _, check in [*checks, *backbone_checks(backbones, settings.max_cost_usd)])

        for cell in cells if settings.max_cost_usd is not None else ():
            cell.retriever.require_price("max_cost_usd")

        warnings = [each for cell in cells for each in cell.harness.faults() + cell.harness.warnings()]
        expected = without_eliminated(plan, writer.store, ahead)
        say("\n".join([*dict.fromkeys(warnings), *plan_text.summary(plan, expected)]))
        if may_ask and sys.stdin.isatty() and sys.stderr.isatty():
            _confirm(plan, expected)
        usd_left = None if settings.max_cost_usd is None else settings.max_cost_usd - writer.total_spend()
        episode_jobs = _episode_jobs(ahead, IndexingMeter(writer.store.folder, usd_left))
        writer.record_plan(plan)
        writer.reopen({episode_id for each in ahead for episode_id in each.outgrown})

        planned_ids = {episode.id for cell in plan.cells for episode in cell.episodes}
        gradebook = Gradebook(writer.store, plan.gradings, judged=planned_ids)
        judge_jobs = store_grades(writer, gradebook.grade_stored())
        if judge_jobs and not cells:
            backbones = distinct(judges)
            gather(check for _, check in backbone_checks(backbones, settings.max_cost_usd))
        supervisors: list[Supervisor] = [WithdrawalWatcher(writer.store)]
        if settings.race:
            supervisors.append(referee := Referee(plan, writer.store, ahead))
            episode_jobs = referee.without_eliminated(episode_jobs)
        else:
            record_eliminations(writer.store, {each.planned.id: None for each in ahead if each.new})
        if jobs := [*judge_jobs, *episode_jobs]:
            resources = Resources(
                grid.executor, settings.concurrency, settings.max_cost_usd, grid.source.import_paths
            )
            with cell_lines(writer.store, ahead) as lines:
                carry_out(jobs, backbones, writer, gradebook, resources, [*supervisors, lines])
        return writer.store


def _check_store_is_no_corpus(plan: Plan) -> None:
    """A corpus leaves out the stores inside it, so a folder that holds documents cannot become one."""
    folder = plan.grid.settings.output_dir.resolve()
    corpora = {
        id(item.corpus): item.corpus for data in plan.benchmarks for item in data.selected if item.corpus
    }
    holders = {
        holder
        for corpus in corpora.values()
        for name, path in corpus.files
        for holder in path.parents[: name.count("/") + 1]
    }
    if any(holder.resolve() == folder for holder in holders):
        raise BadInput(f"{folder} holds documents of the corpus. Choose another output_dir.")


def _confirm(plan: Plan, ahead: Sequence[Outlook]) -> None:
    paid = sum(len(each.new) for each in ahead if each.highest_cost() != 0)
    if any(each.changes for each in ahead):
        question = "A changed setting makes finished work new. Run it again?"
    elif paid > _LARGE_PLAN_EPISODES and plan.grid.settings.max_cost_usd is None:
        question = f"Run {paid:,} paid episodes with no max_cost_usd?"
    else:
        return
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BadInput("Nothing was run.")


def _episode_jobs(ahead: Sequence[Outlook], meter: IndexingMeter) -> list[EpisodeJob]:
    """Task by task across cells, so that a sweep that is stopped early still gives a paired table."""
    corpora = [corpus for outlook in ahead for episode in outlook.new if (corpus := episode.item.corpus)]
    convert_together(corpora)
    indexes = build_indexes(ahead, meter)
    for line in reading_report(corpora):
        say(line)
    placed = {}
    for outlook in ahead:
        cell = outlook.planned.cell
        positions = {item.task.id: position for position, item in enumerate(outlook.planned.data.selected)}
        for episode in outlook.new:
            item = episode.item
            labels = {
                "episode_id": episode.id,
                **cell.labels,
                "task_id": item.task.id,
                "repeat": episode.repeat,
            }
            index = indexes[id(cell.retriever), item.corpus.digest] if item.corpus else None
            job = EpisodeJob(
                episode.id, labels, cell, dataclasses.replace(item, key=Key(), corpus=None), index
            )
            # What failed before goes last: it may fail again, and be taken for the endpoint's fault.
            place = episode.id in outlook.failed, episode.repeat, positions[item.task.id] / len(positions)
            placed[episode.id] = place, job
    return [job for _, job in sorted(placed.values(), key=lambda pair: pair[0])]


def build_indexes(
    ahead: Sequence[Outlook], meter: IndexingMeter | None = None
) -> dict[tuple[int, str], IndexedCorpus]:
    """By the retriever's `id` and the corpus's digest.

    Without a `meter` nothing is paid for, and BM25 stands in for a paid retriever.
    """
    builds = {
        (id(cell.retriever), corpus.digest): partial(_build, cell.retriever, corpus, meter)
        for outlook in ahead
        for cell in [outlook.planned.cell]
        for episode in outlook.new
        if (corpus := episode.item.corpus)
    }
    return dict(zip(builds, gather(builds.values()), strict=True))


def _build(retriever: Retriever, corpus: CorpusSource, meter: IndexingMeter | None) -> IndexedCorpus:
    return (BM25(name="bm25") if retriever.is_paid and not meter else retriever).build(corpus, meter)
