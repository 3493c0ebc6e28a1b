"""`harnessgrid run`"""

import argparse

from harness_core.garbage import lasting_imports
from runner.cli.commands.options import add_sweep_arguments
from runner.config.source import ConfigSource


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sweep_arguments(parser)
    parser.add_argument(
        "--yes",
        "-y",
        action="store_true",
        help="Do not ask for confirmation before a large uncapped run, or before redoing finished work.",
    )


def main(arguments: argparse.Namespace) -> int:
    with lasting_imports():
        from evaluators.reports.summary import summary_text
        from runner.execution.launch import run_plan
        from runner.planning.first_checks import for_run
        from runner.planning.grid import compose_grid
        from runner.planning.plan import make_plan
        from runner.planning.plan_text import resolved_config

    source = ConfigSource.from_arguments(arguments)
    if arguments.cfg:
        print(resolved_config(compose_grid(source)), end="")
        return 0
    plan = make_plan(compose_grid(source, for_run))
    store = run_plan(plan, may_ask=not arguments.yes)
    text, is_complete = summary_text(store, plan.gradings, episodes=plan.episode_ids)
    print(text)
    return 0 if is_complete else 1
