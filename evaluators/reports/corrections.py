"""Notes and fields on withdrawn episodes and people's grades, so that neither changes a score unnoticed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from evaluators.analysis.results import Results
from evaluators.reports.figures import counted


def correction_fields(results: Results) -> dict[str, Any]:
    graded = _reasons(results.rows["person_reason"])
    return withdrawal_fields([results]) | {
        "graded_by_person": graded.total(),
        "graded_by_person_reasons": dict(graded),
        "scored_in_two_stores": results.copies,
    }


def withdrawal_fields(cells: Sequence[Results]) -> dict[str, Any]:
    withdrawn = _withdrawn(cells)
    return {"withdrawn": withdrawn.total(), "withdrawn_reasons": dict(withdrawn)}


def withdrawal_notes(cells: Sequence[Results]) -> Iterator[str]:
    if withdrawn := _withdrawn(cells):
        replaced = sum(len(each.set_aside["withdrawal"].drop_null()) for each in cells)
        again = f", and {replaced:,} planned again" if replaced else ""
        yield f"{counted(withdrawn.total(), 'episode')} withdrawn{again}: {_listed(withdrawn)}."


def copy_notes(cells: Sequence[Results]) -> Iterator[str]:
    """Reports duplicates, since reordering the stores would let a user pick the better of two results."""
    if copies := sum({each.cell: each.copies for each in cells}.values()):
        yield f"Left out: {counted(copies, 'episode')} that an earlier store has scored too."


def correction_notes(results: Results) -> Iterator[str]:
    for note in withdrawal_notes([results]):
        yield f"{note} What was spent is still in the cost."
    unused = results.set_aside["withdrawal"].filter(results.set_aside["started"]).null_count
    if unused:
        yield f"{counted(unused, 'episode')} left out, because the withdrawn original was restored."
    if graded := _reasons(results.rows["person_reason"]):
        yield f"{counted(graded.total(), 'episode')} graded by a person: {_listed(graded)}."


def _withdrawn(cells: Sequence[Results]) -> Counter[str]:
    return sum((_reasons(each.all_rows["withdrawal"]) for each in cells), Counter())


def _reasons(column: pa.ChunkedArray) -> Counter[str]:
    return Counter(column.drop_null().to_pylist())


def _listed(reasons: Counter[str]) -> str:
    return ", ".join(
        f'"{why.removesuffix(".")}"' + f" ({count:,})" * (len(reasons) > 1) for why, count in reasons.items()
    )
