"""The table of agreement between graders, and the episodes on which they differ."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from evaluators.analysis.agreement import PEOPLE, Agreement, GivenGrade
from evaluators.analysis.cells import LABELS, row_keys, table_keys
from evaluators.reports import figures
from evaluators.reports.board import setting_values
from evaluators.reports.corrections import withdrawal_fields, withdrawal_notes
from evaluators.reports.tables import Table

_HEADER = ("benchmark", "A", "B", "episodes", "mean of A", "mean of B", "agree", "kappa")
_MOST_LISTED = 20


def agreement_records(found: Sequence[Agreement], keys: Sequence[str]) -> list[dict[str, Any]]:
    records = []
    for each in found:
        kappa, differing = each.kappa(), each.differing
        record = setting_values(each.cell, ["benchmark", *table_keys(keys)])
        for index, (side, rater) in enumerate((("a", each.a), ("b", each.b))):
            record |= {
                side: rater.label,
                f"{side}_grader_id": rater.grader_id,
                f"{side}_metric": rater.metric,
            }
            record[f"{side}_score"] = fmean(pair[index].score for pair in each.pairs)
        record |= {"episodes": len(each.pairs), "agreement": 1 - len(differing) / len(each.pairs)}
        record |= {"kappa": kappa.value, "kappa_low": kappa.low, "kappa_high": kappa.high}
        record |= withdrawal_fields(each.results)
        records.append(record | {"differing": [_difference_record(a, b, keys) for a, b in differing]})
    return records


def _difference_record(a: GivenGrade, b: GivenGrade, keys: Sequence[str]) -> dict[str, Any]:
    record = {"episode_id": a.episode_id, "task_id": a.task_id, "repeat": a.repeat}
    record |= setting_values(a.cell, [*LABELS[1:], *row_keys(keys)])
    for side, verdict in (("a", a), ("b", b)):
        # A reason may quote the answer key.
        record |= {f"{side}_score": verdict.score, f"{side}_reason": None if a.cell.gated else verdict.reason}
    return record


def agreement_tables(found: Sequence[Agreement], keys: Sequence[str]) -> list[Table]:
    lines, lists = [], []
    for each, record in zip(found, agreement_records(found, keys), strict=True):
        names = [each.cell.describe_benchmark(table_keys(keys)), each.a.label, each.b.label]
        shares = [figures.percent(record[name]) for name in ("a_score", "b_score", "agreement")]
        kappa = figures.NOTHING if record["kappa"] is None else f"{record['kappa']:.2f}"
        if record["kappa_low"] is not None:
            kappa += f" [{record['kappa_low']:.2f}, {record['kappa_high']:.2f}]"
        lines.append([*names, f"{len(each.pairs):,}", *shares, kappa])
        if differing := each.differing:
            listed = [
                [a.episode_id, a.task_id, a.cell.describe(row_keys(keys)), f"{a.score:g}", f"{b.score:g}"]
                for a, b in differing[:_MOST_LISTED]
            ]
            title = "{}: where A ({}) and B ({}) differ".format(*names)
            more = f"And {len(differing) - len(listed):,} more: --format json lists all, with the reasons."
            header = ("episode", "task", "cell", f"A {each.a.metric}", f"B {each.b.metric}")
            lists.append(Table(title, header, listed, 3, notes=[more] * (len(differing) > len(listed))))
    # Withdrawals are listed, since withdrawing the episodes on which two graders differ would raise kappa.
    notes = dict.fromkeys(
        f"{each.cell.describe_benchmark(table_keys(keys))}: {note}"
        for each in found
        for note in withdrawal_notes(each.results)
    )
    return [Table("Agreement between graders", _HEADER, lines, 3, notes=list(notes)), *lists] if lines else []


def agreement_notes(found: Sequence[Agreement]) -> list[str]:
    if not found:
        return [
            "No episode has two grades yet. Add a second grader or judge with 'harnessgrid score', or a "
            "person's grade with 'harnessgrid grade'."
        ]
    notes = [
        "Means and agreement are in percent, on the episodes that both graded. Episodes that left nothing "
        "to grade are excluded.",
        "Kappa is Cohen's kappa [95% interval], with quadratic weights for partial scores. It is undefined "
        "if both gave every episode the same score.",
    ]
    by_people = "Agreement with people measures a grader's accuracy only if they graded a random sample."
    return notes + [by_people] * any(each.b.label == PEOPLE for each in found)
