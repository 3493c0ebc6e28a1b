"""The arguments by which commands choose what to read."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evaluators.analysis.failures import KnownKinds
    from evaluators.analysis.results import Results
    from evaluators.reports.page.content import Content
    from evaluators.store import Store


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "stores",
        nargs="+",
        type=Path,
        metavar="STORE",
        help="The output_dir of earlier runs. Several stores are read as one.",
    )
    add_where(parser)
    parser.add_argument("--metric", metavar="NAME[,NAME]", help="Show only these metrics.")
    parser.add_argument(
        "--grader",
        metavar="TEXT",
        help="Use the grader with this label, part of a label, or id. The default is the one last used.",
    )


def add_where(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="Select cells, as in harness=react,codex, budget.turns!=25 or version=latest. May be repeated.",
    )


def add_store(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", type=Path, metavar="STORE", help="The output_dir of earlier runs.")


def add_reason(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reason", metavar="TEXT", help="Your reason. Every affected table prints it.")


def add_episode(parser: argparse.ArgumentParser, required: bool = True) -> None:
    add_store(parser)
    parser.add_argument(
        "episode",
        nargs=None if required else "?",
        metavar="EPISODE",
        help="A task's id, an episode's id, or the first characters of an episode's id.",
    )
    parser.add_argument(
        "selectors",
        nargs="*",
        metavar="KEY=VALUE",
        help="Which cell and repeat of the task you mean, as in harness=react repeat=0.",
    )


def add_baseline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline",
        metavar="KEY=VALUE",
        help="Add each cell's difference from the matching baseline cell, as in harness=react.",
    )


def add_pass_k(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pass-k",
        type=int,
        metavar="K",
        help="Add pass@K (any of K repeats is right) and pass^K (all K are right).",
    )


def add_page_arguments(parser: argparse.ArgumentParser) -> None:
    add_selection(parser)
    add_baseline(parser)
    add_pass_k(parser)


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=["table", "md", "csv", "json", "latex", "html"],
        default="table",
        help="The output format. The default is a table for the terminal.",
    )


def read_selection(
    arguments: argparse.Namespace, columns: Sequence[str] = ()
) -> tuple[list[Store], list[Results]]:
    from evaluators.analysis.cells import read_cells, select
    from evaluators.analysis.results import keep_metrics, read_results
    from evaluators.store import Store

    stores = [Store(folder) for folder in arguments.stores]
    cells = select(read_cells(*stores), arguments.where)
    results = read_results(stores, cells, grader=arguments.grader, columns=columns)
    return stores, keep_metrics(results, arguments.metric.split(",")) if arguments.metric else results


def read_content(
    arguments: argparse.Namespace, *, with_gated: bool, known_kinds: KnownKinds | None = None
) -> Content:
    """What the page shows."""
    from evaluators.reports.board import make_board
    from evaluators.reports.page.content import PAGE_COLUMNS, Content
    from evaluators.reports.published import read_published

    stores, results = read_selection(arguments, PAGE_COLUMNS)
    return Content(
        stores,
        make_board(results, published=read_published(stores), pass_k=arguments.pass_k),
        arguments.baseline,
        with_gated=with_gated,
        known_kinds=known_kinds,
    )
