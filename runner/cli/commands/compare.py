"""`harnessgrid compare`"""

import argparse

from runner.cli.commands.selection import add_format, add_selection, read_selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("a", metavar="A", help="The cells to compare, as in harness=longharness.")
    parser.add_argument("b", metavar="B", help="The cells whose scores are subtracted, as in harness=react.")
    parser.add_argument(
        "--equal-cost",
        action="store_true",
        help="Limit the more expensive cell to the mean cost of the cheaper one before comparing.",
    )
    add_format(parser)


def main(arguments: argparse.Namespace) -> int:
    from evaluators.analysis.comparison import compare, selected_pairs
    from evaluators.reports.comparison import comparison_notes, comparison_records, comparison_tables
    from evaluators.reports.formats import render

    _, results = read_selection(arguments)
    pairs, keys = selected_pairs(results, arguments.a, arguments.b)
    found = compare(pairs, arguments.equal_cost)
    tables, records = comparison_tables(found, keys), comparison_records(found, keys)
    print(render(arguments.format, records, tables, comparison_notes(found)))
    return 0
