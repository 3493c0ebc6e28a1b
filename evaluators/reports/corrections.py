"""How tables tell of withdrawn episodes and people's grades, so that neither can change a score unseen."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from evaluators.analysis.results import Results
from evaluators.reports.figures import counted


def correction_fields(results: Results) -> dict[str, Any]:
    """For a row's record."""
    withdrawn, graded = _withdrawn(results), _reasons(results.rows["person_reason"])
    return {
        "withdrawn": withdrawn.total(),
        "withdrawn_reasons": dict(withdrawn),
        "graded_by_person": graded.total(),
        "graded_by_person_reasons": dict(graded),
    }


def correction_notes(results: Results) -> Iterator[str]:
    if withdrawn := _withdrawn(results):
        replaced = len(results.set_aside["withdrawal"].drop_null())
        again = f", and {replaced:,} planned again" if replaced else ""
        count = counted(withdrawn.total(), "episode")
        yield f"{count} withdrawn{again}: {_listed(withdrawn)}. What was spent is still in the cost."
    unused = results.set_aside.filter(results.set_aside["started"])["withdrawal"].null_count
    if unused:
        yield f"{counted(unused, 'episode')} left out, since the one that each replaced was restored."
    if graded := _reasons(results.rows["person_reason"]):
        yield f"{counted(graded.total(), 'episode')} graded by a person: {_listed(graded)}."


def _withdrawn(results: Results) -> Counter[str]:
    return _reasons(results.rows["withdrawal"]) + _reasons(results.set_aside["withdrawal"])


def _reasons(column: Any) -> Counter[str]:
    return Counter(column.drop_null().to_pylist())


def _listed(reasons: Counter[str]) -> str:
    return ", ".join(f'"{why}"' + f" ({count:,})" * (len(reasons) > 1) for why, count in reasons.items())
