"""What `run` and `score` print when they end."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from evaluators.analysis.agreement import agreements
from evaluators.analysis.cells import read_cells
from evaluators.analysis.results import read_results
from evaluators.reports.agreement import agreement_notes, agreement_tables
from evaluators.reports.board import make_board
from evaluators.reports.leaderboard import cell_tables
from evaluators.reports.notes import board_notes
from evaluators.reports.published import read_published
from evaluators.reports.tables import as_text
from evaluators.scoring.grading import Grading
from evaluators.store import Store


def summary_text(
    store: Store,
    gradings: Sequence[Grading],
    *,
    episodes: Mapping[str, Collection[str]] | None = None,
) -> tuple[str, bool]:
    """Returns the tables as text, and whether every cell is complete under each of the `gradings`.

    A benchmark with several graders gets a table for each, and one of their agreement. `episodes` limits the
    tables to these cells, by id, and to these episodes of each.
    """
    cells = [cell for cell in read_cells(store) if episodes is None or cell.cell_id in episodes]
    results, figures = read_results([store], cells, episodes=episodes), read_published([store])
    board = make_board(results, published=figures)
    shown = {(each.cell.dataset_id, each.grading.grader_id) for each in results}
    others = {(each.dataset_id, each.grader_id): each.label for each in gradings}
    others = {key: label for key, label in others.items() if key not in shown}

    tables, boards = [], [board]
    for (dataset_id, grader_id), label in others.items():
        own = [cell for cell in cells if cell.dataset_id == dataset_id]
        other = make_board(read_results([store], own, grader=grader_id, episodes=episodes), published=figures)
        tables += [replace(table, title=f"{table.title}, by {label}") for table in cell_tables(other)]
        boards.append(other)
    tables += cell_tables(board)
    notes = board_notes(replace(board, rows=[row for each in boards for row in each.rows]))
    graded_twice = {dataset_id for dataset_id, _ in others}
    if found := agreements([store], [each for each in results if each.cell.dataset_id in graded_twice]):
        tables += agreement_tables(found, board.keys)
        notes += agreement_notes(found)
    return as_text(tables, notes), all(each.complete for each in boards)
