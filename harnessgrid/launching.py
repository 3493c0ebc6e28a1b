"""`run` and `score`, from a script or a notebook."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evaluators.store import Store
from harnessgrid.results import SweepResults
from runner.config.source import ConfigSource
from runner.config.user_modules import program_folders
from runner.execution.interruption import outside_any_event_loop
from runner.execution.launch import run_plan
from runner.execution.rescore import score_again
from runner.planning.first_checks import for_run
from runner.planning.grid import compose_grid
from runner.planning.plan import make_plan


def run(
    *overrides: Any, config_dir: str | os.PathLike[str] | None = None, yes: bool = False, **values: Any
) -> SweepResults:
    """Runs the episodes that the store lacks, as `harnessgrid run` does, and returns this sweep's results.

    For example: `run("budget.turns=25,50", harness=["react", MyHarness], output_dir="outputs/trial")`.

    An override is text as on the command line, or a dict of dotted keys and values. A keyword sets a key or a
    group, and a list sweeps it. An option of a group is given by its name, as a class or as an instance.
    `config_dir` is a folder with options of your own.

    On a terminal it asks before a large paid sweep that has no `max_cost_usd`, and before it repeats finished
    work because a setting changed. Without a terminal, as in a notebook, it refuses such a large sweep.
    `yes=True` runs it, and skips both questions.

    Raises `BadInput`, naming every wrong setting and missing file or key, before anything is spent. Episodes
    that fail raise nothing: check `complete` on the result.
    """
    return outside_any_event_loop(partial(_run, _source(overrides, config_dir, values), may_ask=not yes))


def score(
    store: str | os.PathLike[str],
    *overrides: Any,
    config_dir: str | os.PathLike[str] | None = None,
    **values: Any,
) -> SweepResults:
    """Grades the stored answers again, as `harnessgrid score` does, and returns the whole store's results.

    No harness runs. Use it after you correct an answer key, or to try another grader or judge, as in
    `score("outputs/trial", "benchmark.grader=text")`. Overrides are given as they are to `run`.
    """
    opened = Store(Path(store))
    outside_any_event_loop(partial(score_again, opened, _source(overrides, config_dir, values)))
    return SweepResults([opened])


def _run(source: ConfigSource, may_ask: bool) -> SweepResults:
    plan = make_plan(compose_grid(source, for_run))
    return SweepResults([run_plan(plan, may_ask=may_ask, needs_consent=may_ask)], plan.episode_ids)


def _source(
    overrides: tuple[Any, ...], config_dir: str | os.PathLike[str] | None, values: dict[str, Any]
) -> ConfigSource:
    """Sorts the arguments by their form. `--config-dir` is accepted so that a command line can be pasted."""
    settings: list[str | tuple[str, Any]] = []
    objects, given = [], iter(overrides)
    for override in given:
        if isinstance(override, Mapping):
            settings += override.items()
        elif not isinstance(override, str):
            objects.append(override)
        elif override.partition("=")[0] == "--config-dir":
            config_dir = override.partition("=")[2] or next(given, None)
        else:
            settings.append(override)
    source = ConfigSource.of([*settings, *values.items()], Path(config_dir) if config_dir else None)
    return replace(source, objects=tuple(objects), module_folders=tuple(program_folders()))
