"""`harnessgrid leaderboard`"""

import argparse

from harness_core.errors import BadInput
from runner.cli.commands.selection import add_baseline, add_format, add_pass_k, add_selection, read_selection

_TABLES = {
    "cells": "one row for each cell (the default)",
    "paper": "harnesses in rows and benchmarks in columns",
    "terms": "the limits of each cell and how much of them it used",
    "failures": "why episodes failed",
    "curves": "the share of tasks solved within given turns, tokens or dollars",
    "budget": "the score at each value of a swept budget",
    "agreement": "how well graders agree with one another and with grades given by people",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    add_baseline(parser)
    parser.add_argument(
        "--by",
        metavar="CATEGORY",
        help="Give a row to each value of a task category, such as a column of your questions.",
    )
    parser.add_argument(
        "--table",
        choices=_TABLES,
        help="Which table to print. " + " ".join(f"{name}: {what}." for name, what in _TABLES.items()),
    )
    add_pass_k(parser)
    parser.add_argument(
        "--within",
        action="append",
        default=[],
        metavar="MEASURE[=N,N]",
        help="For --table curves: the measure (turns, tokens or usd) and optionally its limits, as in "
        "turns=5,10,25. May be repeated.",
    )
    parser.add_argument(
        "--against", metavar="KEY", help="For --table budget: the swept setting to put in the columns."
    )
    parser.add_argument(
        "--brief", action="store_true", help="Leave out counts and spending, so that the table fits a page."
    )
    add_format(parser)


def _chosen_table(arguments: argparse.Namespace) -> str:
    """An argument that belongs to one table chooses it, and is refused with any other."""
    owners = {"within": ["curves"], "against": ["budget"], "pass_k": ["cells", "paper"]}
    table: str | None = arguments.table
    for name, tables in owners.items():
        if getattr(arguments, name) and (table := table or tables[0]) not in tables:
            raise BadInput(f"--{name.replace('_', '-')} goes with --table {' or '.join(tables)}.")
    if arguments.baseline and table in ("curves", "budget", "agreement"):
        raise BadInput(f"--table {table} has no differences, so it takes no --baseline.")
    if arguments.by and table == "agreement":
        raise BadInput("--table agreement takes no --by.")
    return table or "cells"


def main(arguments: argparse.Namespace) -> int:
    from evaluators.reports.board import make_board
    from evaluators.reports.formats import render
    from evaluators.reports.leaderboard import cell_tables, paper_tables
    from evaluators.reports.notes import board_notes
    from evaluators.reports.published import read_published
    from evaluators.reports.terms import TERMS_COLUMNS, TERMS_NOTES, terms_records, terms_tables

    table, form = _chosen_table(arguments), arguments.format
    stores, results = read_selection(arguments, TERMS_COLUMNS if table == "terms" else ())
    board = make_board(
        results,
        category=arguments.by,
        baseline=arguments.baseline,
        published=read_published(stores),
        brief=arguments.brief or table in ("curves", "budget"),
        pass_k=arguments.pass_k,
    )
    if table == "terms":
        text = render(form, terms_records(board), terms_tables(board), TERMS_NOTES)
    elif table == "failures":
        from evaluators.analysis.failures import failure_kinds
        from evaluators.reports.failures import FAILURE_NOTES, failure_records, failure_tables

        kinds = failure_kinds(stores, results)
        text = render(form, failure_records(board, kinds), failure_tables(board, kinds), FAILURE_NOTES)
    elif table == "curves":
        from evaluators.reports.curves import CURVE_NOTES, curve_records, curve_tables, measure_curves

        curves = measure_curves(board, arguments.within)
        text = render(form, curve_records(board, curves), curve_tables(board, curves), CURVE_NOTES)
    elif table == "budget":
        from evaluators.reports.budgets import budget_records, budget_tables, swept_key

        key = swept_key(board, arguments.against)
        text = render(form, budget_records(board, key), budget_tables(board, key), board_notes(board))
    elif table == "agreement":
        from evaluators.analysis.agreement import agreements
        from evaluators.reports.agreement import agreement_notes, agreement_records, agreement_tables

        pairs = agreements(stores, results)
        records, tables = agreement_records(pairs, board.keys), agreement_tables(pairs, board.keys)
        text = render(form, records, tables, agreement_notes(pairs))
    else:
        tables = paper_tables(board) if table == "paper" else cell_tables(board)
        text = render(form, board.records(), tables, board_notes(board))
    print(text)
    return 0
