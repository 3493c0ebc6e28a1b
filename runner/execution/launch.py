"""Runs the episodes of a plan that the store lacks, after every check that costs nothing."""

import sys
from collections.abc import Sequence

from evaluators.scoring.grading import Gradebook
from evaluators.store import Store
from harness_core.errors import BadInput
from runner.cli.cell_lines import cell_lines
from runner.console import say
from runner.execution.preparation import make_jobs
from runner.execution.racing import Referee, record_eliminations
from runner.execution.scheduling.supervisor import Supervisor
from runner.execution.sweep import Resources, carry_out, store_grades
from runner.execution.withdrawing import WithdrawalWatcher
from runner.planning import plan_text
from runner.planning.cell import distinct
from runner.planning.checks import (
    backbone_checks,
    called_backbones,
    machine_checks,
    model_checks,
    task_checks,
)
from runner.planning.forecast import Outlook, outlooks
from runner.planning.plan import Plan, gather
from runner.planning.race import without_eliminated
from runner.storage.indexing_costs import IndexingMeter
from runner.storage.writer import writing

_LARGE_PLAN_EPISODES = 50


def run_plan(plan: Plan, may_ask: bool, needs_consent: bool = False) -> Store:
    """With `needs_consent`, a large paid sweep with no cap is refused if there is no terminal to ask on."""
    grid, settings = plan.grid, plan.grid.settings
    _check_store_is_no_corpus(plan)
    with writing(settings.output_dir, runs_episodes=True) as writer:
        ahead = outlooks(plan, writer.store)
        cells = [each.planned.cell for each in ahead if each.new]
        judges = [grading.judge for grading in plan.gradings if grading.judge]
        # With no episode to run, the judges are checked below, and only if they have work.
        backbones = called_backbones(cells, judges) if cells else []
        checks = [
            *machine_checks(cells),
            *model_checks(cells, judges if cells else [], settings.max_cost_usd),
        ]
        gather(check for _, check in [*checks, *task_checks([each.planned for each in ahead if each.new])])

        warnings = [each for cell in cells for each in cell.harness.faults() + cell.harness.warnings()]
        expected = without_eliminated(plan, writer.store, ahead)
        say("\n".join([*dict.fromkeys(warnings), *plan_text.summary(plan, expected)]))
        if may_ask and sys.stdin.isatty() and sys.stderr.isatty():
            _confirm(plan, expected)
        elif needs_consent and (paid := _uncapped_episodes(plan, expected)):
            raise BadInput(
                f"This sweep has {paid:,} episodes that may cost money, and no cap. Nothing was run. "
                "Set max_cost_usd, or pass yes=True to run it without one."
            )
        usd_left = (
            None if settings.max_cost_usd is None else settings.max_cost_usd - writer.total_spend(backbones)
        )
        episode_jobs = make_jobs(ahead, IndexingMeter(writer.store.folder, usd_left))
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
    """A corpus skips any store inside it, so making a store of a folder would hide its documents."""
    folder = plan.grid.settings.output_dir.resolve()
    corpora = distinct(item.corpus for data in plan.benchmarks for item in data.selected if item.corpus)
    holders = {
        holder
        for corpus in corpora
        for name, path in corpus.files
        for holder in path.parents[: name.count("/") + 1]
    }
    if any(holder.resolve() == folder for holder in holders):
        raise BadInput(f"{folder} holds documents of the corpus. Choose another output_dir.")


def _uncapped_episodes(plan: Plan, ahead: Sequence[Outlook]) -> int:
    """The number of new episodes that are not known to be free, or 0 if they are few or there is a cap."""
    paid = sum(len(each.new) for each in ahead if each.highest_cost() != 0 or plan.pays_a_judge(each.planned))
    return paid if paid > _LARGE_PLAN_EPISODES and plan.grid.settings.max_cost_usd is None else 0


def _confirm(plan: Plan, ahead: Sequence[Outlook]) -> None:
    sentences = []
    if any(each.changes for each in ahead):
        sentences.append("A setting has changed, so finished episodes cannot be reused.")
    if paid := _uncapped_episodes(plan, ahead):
        sentences.append(f"Run {paid:,} paid episodes with no max_cost_usd?")
    elif sentences:
        sentences.append("Run them again?")
    else:
        return
    print(*sentences, "[y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise BadInput("Nothing was run.")
