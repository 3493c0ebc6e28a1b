"""What `compare` prints: a table for each pair of cells, or a record for each pair and metric."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from itertools import groupby
from typing import Any

from evaluators.analysis.attempts import k_attempts
from evaluators.analysis.cells import LABELS, row_keys, table_keys
from evaluators.analysis.comparison import Comparison
from evaluators.analysis.curves import EqualCost
from evaluators.analysis.eliminations import ELIMINATED
from evaluators.analysis.results import Results
from evaluators.analysis.statistics import POWER, Difference
from evaluators.reports import figures
from evaluators.reports.board import setting_values
from evaluators.reports.corrections import copy_notes, correction_fields, correction_notes
from evaluators.reports.endings import ending_fields, ending_notes
from evaluators.reports.tables import Table
from evaluators.reports.versions import version_changes

_HEADER = ("metric", "tasks", "A", "B", "A - B", "p", "Holm p", "detects")
_MOST_LISTED = 20


def comparison_records(comparisons: Sequence[Comparison], keys: Sequence[str]) -> list[dict[str, Any]]:
    records = []
    for each in comparisons:
        result = asdict(each.result) if each.result else {field.name: None for field in fields(Difference)}
        record = {"benchmark": each.a.cell.benchmark, "metric": each.metric, **result, "p_holm": each.p_holm}
        complete = all(side.elimination or not side.missing for side in (each.a, each.b))
        whole = each.a.cell.tasks_in_benchmark
        record |= {"tasks": each.tasks, "tasks_in_benchmark": whole, "subset": each.tasks < whole}
        status = ELIMINATED if each.a.elimination or each.b.elimination else "complete"
        record |= {"complete": complete, "status": status if complete else "incomplete"}
        for side, results, score, better in (
            ("a", each.a, each.a_score, each.a_better),
            ("b", each.b, each.b_score, each.b_better),
        ):
            own = setting_values(results.cell, [*LABELS[1:], *keys])
            own |= {"score": score, "better": list(better)}
            own |= {"planned": len(results), "scored": results.scored, "failed": results.failed}
            own |= {"unofficial": results.cell.unofficial, "cell_id": results.cell.cell_id}
            own |= {"eliminated": results.elimination is not None}
            own |= correction_fields(results) | ending_fields(results)
            record |= {f"{side}_{name}": value for name, value in own.items()}
        if each.equal_cost:
            record |= {f"equal_cost_{name}": value for name, value in asdict(each.equal_cost).items()}
            attempts, best = _cheap_attempts(each, each.equal_cost)
            record |= {"equal_cost_attempts": attempts, "equal_cost_pass_at_k": best}
        records.append(record | {"grader": each.a.grading.label})
    return records


def comparison_tables(comparisons: Sequence[Comparison], keys: Sequence[str]) -> list[Table]:
    tables = []
    for (a, b), group in groupby(comparisons, lambda each: (each.a, each.b)):
        own = list(group)
        first, second = (side.cell.describe(row_keys(keys)) for side in (a, b))
        title = f"{a.cell.describe_benchmark(table_keys(keys))}: A is {first}, B is {second}"
        title += ", at equal cost" * bool(own[0].equal_cost)
        tables.append(Table(title, _HEADER, [_row(each) for each in own], notes=_notes(own[0])))
    return tables


def comparison_notes(comparisons: Sequence[Comparison]) -> list[str]:
    pairs = len({(each.a, each.b) for each in comparisons})
    cells = [side.cell for each in comparisons for side in (each.a, each.b)]
    return [
        "Scores are in percent and differences in points [95% interval], on the tasks that both finished.",
        f"Holm p corrects each metric for {figures.counted(pairs, 'comparison')}: "
        "* p < 0.05, ** p < 0.01, *** p < 0.001.",
        f"Detects: roughly the smallest true difference that this many tasks would detect {POWER:.0%} of the "
        "time. A smaller one may be real and still get no star.",
        *dict.fromkeys(note for cell in cells for note in cell.notes),
    ]


def _row(each: Comparison) -> list[str]:
    result = each.result
    return [
        each.metric,
        str(each.tasks),
        figures.percent(each.a_score),
        figures.percent(each.b_score),
        figures.difference_with_interval(result) + figures.stars(each.p_holm),
        figures.probability(result.p_value if result else None),
        figures.probability(each.p_holm),
        _detects(result),
    ]


def _detects(result: Difference | None) -> str:
    if result is None or result.p_value is None:
        return figures.NOTHING
    return figures.percent(result.detectable) if result.detectable else ">100"


def _cheap_attempts(each: Comparison, terms: EqualCost) -> tuple[int | None, float | None]:
    """Returns how many attempts of the cheaper cell cost as much as one of the other, and their pass@k."""
    least, most = sorted((terms.a_mean, terms.b_mean))
    if not least:
        return None, None
    cheaper, attempts = each.b if terms.a_mean > terms.b_mean else each.a, int(most / least + 1e-9)
    found = k_attempts(cheaper, each.metric, attempts)
    return attempts, found.best.mean if found.tasks >= each.tasks else None


def _equal_cost_notes(headline: Comparison, terms: EqualCost) -> list[str]:
    def amount(value: float) -> str:
        return figures.dollars(value) if terms.measure == "usd" else f"{figures.quantity(value)} tokens"

    dearer, cheaper = "AB" if terms.a_mean > terms.b_mean else "BA"
    how = f"{dearer} is scored as if it had attempted only {terms.share:.1%} of the tasks, chosen at random"
    if terms.limit is not None:
        how = f"{dearer}'s episodes are cut off at {amount(terms.limit)}, and longer ones count as wrong"
    spend = f"On average, an episode of A took {amount(terms.a_mean)}, and one of B {amount(terms.b_mean)}."
    if terms.limit is None and terms.share == 1:
        return [spend]
    notes = [f"{spend} To spend the same, {how}. This is estimated from one run, not run under that budget."]
    attempts, best = _cheap_attempts(headline, terms)
    if attempts and attempts > 1:
        worth = f"Run with repeats={attempts} to see what the best of them scores"
        if best is not None:
            worth = (
                f"If the best of them were always picked, its {headline.metric} is {figures.percent(best)}"
            )
        notes.append(f"One whole episode of {dearer} would pay for {attempts:,} of {cheaper}. {worth}.")
    return notes


def _notes(headline: Comparison) -> list[str]:
    notes = _equal_cost_notes(headline, headline.equal_cost) if headline.equal_cost else []
    for side, better in (("A", headline.a_better), ("B", headline.b_better)):
        if better:
            more = ", and more: --format json lists all" if len(better) > _MOST_LISTED else ""
            count, listed = figures.counted(len(better), "task"), ", ".join(better[:_MOST_LISTED])
            notes.append(f"{side} has the higher {headline.metric} on {count}: {listed}{more}.")
    if headline.result and not (headline.a_better or headline.b_better):
        notes.append(f"They have the same {headline.metric} on every task.")
    notes += _caveats("A", headline.a) + _caveats("B", headline.b)
    notes += copy_notes([headline.a, headline.b])
    if not headline.result:
        return [*notes, "They have no finished task in common."]
    if headline.tasks < (whole := headline.a.cell.tasks_in_benchmark):
        notes.append(f"Subset: {headline.tasks:,} of {whole:,} tasks.")
    return [*notes, f"Test: {headline.result.test}. Grader: {headline.a.grading.label}."]


def _caveats(side: str, results: Results) -> list[str]:
    notes = []
    if results.elimination:
        notes.append(
            f"{side} was eliminated {figures.elimination(results.elimination)}. It was stopped because of "
            "its scores, so there is no interval or p-value. Run it without race=true to get them."
        )
    elif results.missing:
        notes.append(f"{side} is incomplete: {figures.shortfall(results)}.")
    if results.cell.unofficial:
        notes.append(f"{side} is unofficial: {'; '.join(results.cell.unofficial)}.")
    notes += [f"{side}: {note}." for note in version_changes(results)]
    return notes + [f"{side} has {note}" for note in (*ending_notes(results), *correction_notes(results))]
