"""`harnessgrid plan`"""

import argparse

from runner.cli.commands.options import add_sweep_arguments
from runner.config.source import ConfigSource


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sweep_arguments(parser)
    parser.add_argument(
        "--detect",
        type=float,
        metavar="POINTS",
        help="Estimate the repeats and dollars needed to detect a difference of so many percentage points.",
    )


def main(arguments: argparse.Namespace) -> int:
    from evaluators.store import Store
    from runner.planning import plan_text
    from runner.planning.detection import detection
    from runner.planning.first_checks import for_plan
    from runner.planning.forecast import outlooks
    from runner.planning.grid import compose_grid
    from runner.planning.plan import NoData, make_plan
    from runner.planning.race import without_eliminated

    source = ConfigSource.from_arguments(arguments)
    if arguments.cfg:
        print(plan_text.resolved_config(compose_grid(source)), end="")
        return 0
    grid = compose_grid(source, for_plan)
    try:
        plan = make_plan(grid)
    except NoData as lack:
        # Users can preview a published experiment before they have access to its gated data.
        if not grid.experiment or any(key.startswith("benchmark") for key in source.keys):
            raise
        print(*(cell.title for cell in grid.cells), sep="\n")
        print(f"\n{len(grid.cells)} cells, repeats={grid.settings.repeats}.")
        print(f"Their episodes cannot be counted without the data:\n{lack}")
        return 0
    store = Store.if_present(grid.settings.output_dir)
    ahead = without_eliminated(plan, store, outlooks(plan, store))
    needs = [] if arguments.detect is None else ["", *detection(plan, store, ahead, arguments.detect)]
    print(plan_text.cell_table(ahead), end="\n\n")
    print(*plan_text.summary(plan, ahead), *plan_text.forecast(plan, ahead), *needs, sep="\n")
    for name in plan.lacking_judge:
        print(f"Running {name} needs a judge: add judge=NAME, with any backbone option.")
    return 0
