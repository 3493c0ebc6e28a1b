"""`harnessgrid leaderboard`"""

import argparse

from runner.cli.commands.selection import add_baseline, add_format, add_selection, read_selection


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    add_baseline(parser)
    parser.add_argument("--by", metavar="CATEGORY", help="a row for each value of a benchmark's own category")
    parser.add_argument(
        "--table",
        choices=["cells", "paper", "terms", "failures"],
        default="cells",
        help="one row a cell (default), benchmarks side by side, budgets and their use, or failure kinds",
    )
    parser.add_argument("--brief", action="store_true", help="scores without counts and spend, to fit a page")
    add_format(parser)


def main(arguments: argparse.Namespace) -> int:
    from evaluators.reports.board import make_board
    from evaluators.reports.formats import render
    from evaluators.reports.leaderboard import cell_tables, paper_tables
    from evaluators.reports.notes import board_notes
    from evaluators.reports.published import read_published
    from evaluators.reports.terms import TERMS_COLUMNS, TERMS_NOTES, terms_records, terms_tables

    stores, results = read_selection(arguments, TERMS_COLUMNS if arguments.table == "terms" else ())
    board = make_board(
        results,
        category=arguments.by,
        baseline=arguments.baseline,
        published=read_published(stores),
        brief=arguments.brief,
    )
    if arguments.table == "terms":
        text = render(arguments.format, terms_records(board), terms_tables(board), TERMS_NOTES)
    elif arguments.table == "failures":
        from evaluators.analysis.failures import failure_kinds
        from evaluators.reports.failures import FAILURE_NOTES, failure_records, failure_tables

        kinds = failure_kinds(stores, results)
        text = render(
            arguments.format, failure_records(board, kinds), failure_tables(board, kinds), FAILURE_NOTES
        )
    else:
        tables = paper_tables(board) if arguments.table == "paper" else cell_tables(board)
        text = render(arguments.format, board.records(), tables, board_notes(board))
    print(text)
    return 0
