"""Grades a store again, with its own grading settings or with others."""

from typing import Any

from evaluators.benchmarks.benchmark import Benchmark
from evaluators.scoring.grading import Gradebook, Grading
from evaluators.store import Store
from harness_core.backbones.backbone import Backbone
from harness_core.errors import BadInput
from runner.config.library import Library
from runner.config.mistakes import Mistakes
from runner.config.objects import given_axes
from runner.config.overrides import Axis
from runner.config.run_keys import run_settings
from runner.config.settings import Executor
from runner.config.source import ConfigSource
from runner.config.stored import restored
from runner.config.variants import Variants
from runner.execution.corrected_keys import correct_keys
from runner.execution.sweep import Resources, carry_out, store_grades
from runner.planning.cell import distinct
from runner.planning.checks import backbone_checks
from runner.planning.grid import open_library
from runner.planning.plan import gather
from runner.storage.migration import last_gradings
from runner.storage.writer import writing

_GROUPS = ("benchmark", "judge", "executor")
_DATA_KEYS = {"benchmark.questions", "benchmark.data_dir"}
_RUN_KEYS = ("max_cost_usd", "concurrency")


def score_again(store: Store, source: ConfigSource) -> list[Grading]:
    """Returns the gradings that it applied."""
    with open_library(source) as library:
        return _score(store, source, library)


def _score(store: Store, source: ConfigSource, library: Library) -> list[Grading]:
    mistakes = Mistakes()
    given = given_axes(source, mistakes)
    for key in [key for key in given if key.partition(".")[0] not in (*_GROUPS, *_RUN_KEYS)]:
        mistakes.add(f"score takes only {', '.join((*_GROUPS, *_RUN_KEYS))} and their keys, not '{key}'.")
        del given[key]
    defaults = library.root(None).axes
    axes = {axis.key: axis for axis in defaults} | given
    settings = run_settings(axes, defaults, mistakes)
    variants = Variants(library, [axis for axis in given.values() if "." in axis.key], mistakes)
    executors = variants.of("executor", axes["executor"].values, Executor)
    judge_options = given.get("judge", Axis("judge", ())).values

    names_data = any(given[key].values[0] for key in _DATA_KEYS & given.keys())

    gradings = []
    for dataset_id, (config, last_judge) in _stored_gradings(store).items():
        if "benchmark" in given and config["name"] not in given["benchmark"].values:
            continue
        for benchmark in variants.of("benchmark", [config], Benchmark):  # type: ignore[type-abstract]
            if names_data:
                with mistakes.collecting():
                    benchmark.check_paths()
            grader = benchmark.chosen_grader()
            if not grader.needs_judge:
                gradings.append(Grading(dataset_id, benchmark, None))
                continue
            if not (judge_options or last_judge):
                mistakes.add(
                    f"The grader '{grader.label}' needs a judge. Add judge=NAME, with any backbone option."
                )
                continue
            judges = variants.of("judge", judge_options or [last_judge], Backbone)
            gradings += [Grading(dataset_id, benchmark, judge) for judge in judges]
    variants.name_unused(_RUN_KEYS)
    if mistakes.messages:
        # A judge needs its key only if it has work, which shows later. One that was just named probably has.
        named = variants.of("judge", judge_options, Backbone)
        for _, check in backbone_checks(named, settings.max_cost_usd if settings else None):
            with mistakes.collecting():
                check()
    mistakes.raise_all()
    assert settings, "a wrong run-level key was among the mistakes"
    if not gradings:
        raise BadInput("The store has no such benchmark. 'harnessgrid leaderboard STORE' shows what it has.")
    if judge_options and not any(grading.judge for grading in gradings):
        raise BadInput(
            "No benchmark here is graded by a judge. For your own questions, add benchmark.grader=judge."
        )

    for grading in gradings:
        grading.reader.check(store.folder)

    with writing(store.folder) as writer:
        correct_keys(writer, {grading.dataset_id: grading.benchmark for grading in gradings}, names_data)
        gradebook = Gradebook(store, gradings)
        jobs = store_grades(writer, gradebook.grade_stored())
        judges = distinct([judge for job in jobs for judge in job.backbones])
        executors[0].check_reach(judges)
        gather(check for _, check in backbone_checks(judges, settings.max_cost_usd))
        writer.record_gradings(gradings)
        if jobs:
            resources = Resources(
                executors[0], settings.concurrency, settings.max_cost_usd, source.import_paths
            )
            carry_out(jobs, judges, writer, gradebook, resources)
    return gradings


def _stored_gradings(store: Store) -> dict[str, tuple[Any, Any]]:
    """The benchmark's config and the judge's with which each data set was last graded."""
    return {
        dataset_id: (restored(each["benchmark"]), restored(each["judge"]))
        for dataset_id, each in last_gradings(store).items()
    }
