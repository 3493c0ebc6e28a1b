"""The marks and notes that accompany a leaderboard's figures."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from evaluators.analysis.cells import row_keys, shown
from evaluators.analysis.joins import NOT_GRADED
from evaluators.analysis.results import SUPERSEDED
from evaluators.reports import figures
from evaluators.reports.board import Board, Row
from evaluators.reports.corrections import copy_notes, correction_notes
from evaluators.reports.endings import answers_without_a_call, ending_notes, resampled_episodes
from evaluators.reports.versions import version_changes

MARKS = {
    "incomplete": "†",
    "eliminated": "¶",
    "subset": "‡",
    "unofficial": "§",
    "unmetered": "‖",
    "resampled": "◊",
}


def flags(row: Row) -> list[str]:
    holds = {"incomplete": row.standing.incomplete, "eliminated": row.standing.eliminated}
    holds |= {"subset": row.subset, "unofficial": bool(row.cell.unofficial)}
    holds |= {"unmetered": answers_without_a_call(row.standing.results) > 0}
    holds |= {"resampled": resampled_episodes(row.standing.results) > 0}
    return [flag for flag in MARKS if holds[flag]]


def marks(row: Row, unmarked: Collection[str] = ()) -> str:
    return "".join(MARKS[flag] for flag in flags(row) if flag not in unmarked)


def marked_label(row: Row, keys: Sequence[str]) -> str:
    return f"{row.cell.describe(row_keys(keys))} {marks(row)}".strip()


def row_notes(board: Board, rows: Sequence[Row], unmarked: Collection[str] = ()) -> list[str]:
    """Returns the notes for one benchmark's rows. Flags in `unmarked` are explained without their symbol."""
    keys = row_keys(board.keys)

    def gathered(flag: str, texts: Callable[[Row], Iterable[str]]) -> list[str]:
        owners = defaultdict(list)
        for row in rows:
            for text in texts(row):
                owners[text].append(row)
        mark = "" if flag in unmarked or not flag else f"{MARKS[flag]} "
        said = defaultdict(list)
        for text, own in owners.items():
            label = f"{flag} {_whose(own, rows, keys)}".strip()
            said[f"{mark}{label[0].upper()}{label[1:]}: " if label else ""].append(text.rstrip("."))
        if flag:
            return [f"{label}{'; '.join(texts)}." for label, texts in said.items()]
        return [f"{label}{text}." for label, texts in said.items() for text in texts]

    def subset(row: Row) -> list[str]:
        return [f"{row.cell_tasks:,} of {row.cell.tasks_in_benchmark:,} tasks"] if row.subset else []

    notes = gathered("incomplete", _what_is_missing)
    notes += gathered("eliminated", _why_eliminated)
    notes += gathered("subset", subset)
    notes += gathered("unofficial", lambda row: row.cell.unofficial)
    notes += gathered(
        "unmetered", lambda row: ["some answers came with no model call"] * ("unmetered" in flags(row))
    )
    notes += gathered(
        "resampled", lambda row: ["some replies were requested again"] * ("resampled" in flags(row))
    )
    notes += gathered(
        "", lambda row: [*_unevenness(row), *version_changes(row.standing.results), *row.cell.notes]
    )
    notes += corrections(board, rows)
    if estimated := sum(row.standing.estimated_cost_usd for row in rows):
        notes.append(f"{figures.dollars(estimated)} of the cost is estimated: those calls reported no usage.")
    graders = "; ".join(dict.fromkeys(row.standing.results.grading.label for row in rows))
    costs = [row.standing.judge_cost_usd for row in rows]
    judging = None if None in costs else sum(filter(None, costs))
    cost = "" if judging == 0 else f" The judge's cost, not in the table: {figures.dollars(judging)}."
    return [*notes, f"Grader: {graders.rstrip('.')}.{cost}"]


def corrections(board: Board, rows: Sequence[Row]) -> list[str]:
    """Returns the notes that every table needs: unusual endings, withdrawals and people's grades."""
    notes = [
        f"{row.cell.describe(row_keys(board.keys))}{f' in {row.category}' if row.category else ''}: {note}"
        for row in rows
        for note in (*ending_notes(row.standing.results), *correction_notes(row.standing.results))
    ]
    return [*notes, *copy_notes([row.standing.results for row in rows])]


def _why_eliminated(row: Row) -> list[str]:
    why = row.standing.results.elimination
    return [figures.elimination(why)] if why else []


def _what_is_missing(row: Row) -> list[str]:
    own = row.standing
    if not own.incomplete:
        return []
    # The first metric is skipped, since the table has a column for its range.
    ranges = [
        f", {metric} could be {figures.bounds(score)}"
        for metric, score in list(own.scores.items())[1:]
        if score.worst is not None and own.scored
    ]
    place = "" if row.category is None else f"in {row.category}, "
    return [f"{place}{figures.shortfall(own.results)}{''.join(ranges)}"]


def _unevenness(row: Row) -> Iterator[str]:
    own, place = row.standing, "" if row.category is None else f" in {row.category}"
    if own.repeats < own.most_repeats:
        yield f"Tasks{place} have {own.repeats} to {own.most_repeats} repeats, and each task weighs the same"
    for attempts in list(row.attempts.values())[:1]:
        if attempts.tasks < own.tasks and not own.eliminated:
            yield f"Only {attempts.tasks:,} of {own.tasks:,} tasks{place} have enough repeats for pass@k"
    for metric, comparison in row.against_baseline.items():
        if metric != SUPERSEDED and comparison.tasks < own.tasks:
            yield f"The difference{place} rests on {comparison.tasks:,} of {own.tasks:,} tasks"
            break


def _whose(some: Sequence[Row], rows: Sequence[Row], keys: Sequence[str]) -> str:
    """Returns the shortest phrase that identifies `some` among `rows`."""
    cells = {row.cell for row in some}
    if all(row.cell in cells for row in rows):
        return ""
    for key in ("backbone", "harness", *keys):
        values = dict.fromkeys(shown(row.cell.value(key)) for row in some)
        if all(row.cell in cells for row in rows if shown(row.cell.value(key)) in values):
            return f"for {f'{key}=' if key in keys else ''}{', '.join(values)}"
    return f"for {', '.join(dict.fromkeys(row.cell.describe(keys) for row in some))}"


def board_notes(board: Board) -> list[str]:
    """Returns the legend that explains how to read the tables."""
    if not board.rows:
        return ["The store has no cells yet."]
    repeated = any(row.standing.repeats > 1 for row in board.rows)
    spread = " ± SD of the repeats" if repeated else ""
    spend = " Turns are the median per episode, tokens the mean per episode, and cost the row's total."
    notes = [f"Scores are in percent{spread} [95% interval].{'' if board.brief else spend}"]
    if any(SUPERSEDED in row.standing.scores for row in board.rows):
        notes.append("Superseded: how often the outdated answer was given, on the tasks that have one.")
    if k := board.pass_k:
        notes.append(
            f"pass@{k} is the chance that any of {k} attempts at a task is right, and pass^{k} that all are. "
            "For partial scores they are the best and the worst of that many."
        )
    if not board.complete:
        notes.append(
            "An incomplete score covers only the scored episodes. 'Worst to best' is the score if the "
            "missing ones were all wrong or all right. Repeat the run to finish them."
        )
    if rates := {why.error_rate for row in board.rows if (why := row.standing.results.elimination)}:
        notes.append(
            f"The chance that a race eliminates the full sweep's winner is at most {max(rates) * 100:g}%. "
            "An eliminated cell's score covers only the tasks that it ran, tends to be too low, and has no "
            "interval. Repeat the run without race=true to finish it."
        )
    if any(NOT_GRADED in row.standing.results.missing for row in board.rows):
        notes.append(
            "Not graded: the episode has ended, but has no grade from this grader with the current key. "
            "'harnessgrid score' grades it, and --grader chooses an earlier grader."
        )
    if board.baseline:
        notes.append(
            f"Difference: in points from {board.baseline}, on the tasks that both finished [95% interval]. "
            "After Holm's correction, * p < 0.05, ** p < 0.01, *** p < 0.001."
        )
        if not all(row.is_baseline or row.against_baseline for row in board.rows):
            notes.append("A row has no difference if no baseline cell agrees with it in all other settings.")
    published = [figure for row in board.rows for own in row.published.values() for figure in own]
    if published:
        sources = "; ".join(dict.fromkeys(figure.source for figure in published if figure.source))
        notes.append(
            f"Published: as reported{f' ({sources})' if sources else ''}, not measured here. "
            "Blank where no figure is known."
        )
    return notes
