"""What each command checks along with the settings, before it downloads or indexes anything.

The checks see every part of the grid that could be built, so one message names their findings together with
the mistakes in the settings.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from evaluators.analysis.cells import read_cells
from evaluators.benchmarks.benchmark import Benchmark
from evaluators.benchmarks.custom.benchmark import Custom
from evaluators.store import Store
from harness_core.backbones.backbone import Backbone
from harness_core.errors import BadInput, nearest
from harness_core.harnesses.agent_clis.command import Command
from harness_core.harnesses.harness import Harness
from runner.config.mistakes import Mistakes
from runner.planning.cell import Cell, distinct
from runner.planning.checks import backbone_checks, check_writable, machine_checks, model_checks
from runner.planning.grid import Draft, Grid
from runner.planning.plan import gather

Steps = Iterator[Callable[[], object]]


def for_plan(draft: Draft) -> Steps:
    """A plan calls no model, so it needs no key, no judge and no sandbox."""
    yield from _input_checks(draft)
    yield from _question_checks(draft)


def for_run(draft: Draft) -> Steps:
    yield from _input_checks(draft)
    if "judge" not in draft.mistakes.unresolved:
        yield from (partial(_require_judge, benchmark, draft.judges) for benchmark in draft.benchmarks)
    folder, cap = (draft.settings.output_dir, draft.settings.max_cost_usd) if draft.settings else (None, None)
    if folder:
        yield partial(check_writable, "output_dir", folder)
    judges = draft.judges if any(map(_is_judged, draft.benchmarks)) else []
    if not draft.cells:
        yield from (check for _, check in backbone_checks([*draft.backbones, *judges], cap))
    elif cells := _never_run(draft.cells, folder):
        ready_made = [cell for cell in cells if not _installs_an_agent(cell.harness)]
        yield from (check for _, check in [*machine_checks(ready_made), *model_checks(cells, judges, cap)])
    yield from _question_checks(draft)


def for_doctor(draft: Draft) -> Steps:
    """`doctor` has a line for each of these checks, but it cannot start if a setting is wrong."""
    if draft.mistakes.messages:
        yield from for_run(draft)


def check_inputs(grid: Grid) -> None:
    """For `doctor`: the checks of a run, except for keys and programs, which have their own lines."""
    benchmarks = [cell.benchmark for cell in grid.cells]
    draft = Draft(grid.settings, [], benchmarks, grid.judges, grid.cells, Mistakes())
    gather([*_input_checks(draft), *(partial(_require_judge, each, grid.judges) for each in benchmarks)])


def _require_judge(benchmark: Benchmark, judges: Sequence[Backbone]) -> None:
    if _is_judged(benchmark) and not judges:
        raise BadInput(f"{benchmark.name} is graded by a model. Add judge=NAME, with any backbone option.")


def _is_judged(benchmark: Benchmark) -> bool:
    return benchmark.chosen_grader().needs_judge


def _installs_an_agent(harness: Harness) -> bool:
    """The machine check of such a harness downloads the agent, so it is left to `run_plan`."""
    return any(isinstance(part, Command) and part.install for part in (harness, *harness.parts()))


def _never_run(cells: Sequence[Cell], folder: Path | None) -> list[Cell]:
    """The cells whose model, harness and benchmark the store has never seen together.

    Any other cell may be finished already, and then needs no key and no sandbox. That shows only once its
    tasks are loaded, so `run_plan` checks it.
    """
    stored = read_cells(store) if folder and (store := Store.if_present(folder)) else []
    seen = {(cell.value("backbone.model"), cell.harness, cell.benchmark) for cell in stored}
    return [
        cell for cell in cells if (cell.backbone.model, cell.harness.name, cell.benchmark.name) not in seen
    ]


def _input_checks(draft: Draft) -> Steps:
    for benchmark in draft.benchmarks:
        yield benchmark.check_paths
        yield partial(_check_judges_can_see, benchmark, draft.judges)
    called = [backbone for cell in draft.cells for backbone in cell.backbones]
    # A backbone's identity reads the files that it names, such as a GGUF model.
    yield from (backbone.identity for backbone in distinct(called if draft.cells else draft.backbones))
    yield from (cell.check for cell in draft.cells)
    if draft.settings and draft.settings.race and (metric := draft.settings.race_metric):
        yield partial(_check_race_metric, metric, draft)


def _question_checks(draft: Draft) -> Steps:
    """If the command is about to fail, this reads the user's own questions, to name their mistakes too."""
    if draft.mistakes.messages and not draft.mistakes.concern("benchmark"):
        own = (each for each in draft.benchmarks if isinstance(each, Custom) and each.keys_file)
        yield from (benchmark.checked_dataset for benchmark in own)


def _check_judges_can_see(benchmark: Benchmark, judges: Sequence[Backbone]) -> None:
    judges_pictures = benchmark.world == "desktop" and _is_judged(benchmark)
    if judges_pictures and any(judge.sees_images is False for judge in judges):
        raise BadInput(f"The judge of {benchmark.name} must see images. Choose one with vision.")


def _check_race_metric(metric: str, draft: Draft) -> None:
    metrics = {name for benchmark in draft.benchmarks for name in benchmark.chosen_grader().metrics}
    if metrics and metric not in metrics and not draft.mistakes.concern("benchmark"):
        raise BadInput(f"race_metric: no benchmark has '{metric}'. {nearest(metric, metrics)}")
