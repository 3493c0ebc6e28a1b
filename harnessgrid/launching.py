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
from runner.planning.grid import compose_grid
from runner.planning.plan import make_plan


def run(*overrides: Any, config_dir: str | os.PathLike[str] | None = None, **values: Any) -> SweepResults:
    """Runs what the store lacks, as `harnessgrid run` does, and returns the results of this sweep's cells.

    An override is text as on the command line, or a dict of dotted keys and values. A keyword sets a key or a
    group, and a list sweeps it: `run("budget.turns=25,50", harness=["react", Mine], output_dir=folder)`.
    An option is a name, a class or an instance. Raises `BadInput` if nothing could be run.
    """
    return outside_any_event_loop(partial(_run, _source(overrides, config_dir, values)))


def score(
    store: str | os.PathLike[str],
    *overrides: Any,
    config_dir: str | os.PathLike[str] | None = None,
    **values: Any,
) -> SweepResults:
    """Grades a store again, as `harnessgrid score` does. It takes overrides as `run` does."""
    opened = Store(Path(store))
    outside_any_event_loop(partial(score_again, opened, _source(overrides, config_dir, values)))
    return SweepResults([opened])


def _run(source: ConfigSource) -> SweepResults:
    plan = make_plan(compose_grid(source))
    return SweepResults([run_plan(plan, may_ask=False)], plan.episode_ids)


def _source(overrides: tuple[Any, ...], config_dir: Any, values: dict[str, Any]) -> ConfigSource:
    texts, options, given = [], [], iter(overrides)
    for override in given:
        if isinstance(override, Mapping):
            values = {**override, **values}
        elif isinstance(override, os.PathLike):
            config_dir = override
        elif not isinstance(override, str):
            options.append(override)
        elif override.partition("=")[0] == "--config-dir":
            config_dir = override.partition("=")[2] or next(given, None)
        else:
            texts.append(override)
    source = ConfigSource.of(texts, config_dir and Path(config_dir))
    return replace(source, values=values, objects=tuple(options), module_folders=tuple(program_folders()))
