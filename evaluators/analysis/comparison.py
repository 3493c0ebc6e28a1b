"""Pairs cells that differ only in what was asked about, and compares them task by task."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evaluators.analysis.cells import NOT_APPLICABLE, StoredCell, named_keys, select, telling_keys
from evaluators.analysis.curves import EqualCost, equal_cost
from evaluators.analysis.results import Results
from evaluators.analysis.statistics import Difference, holm, paired_difference
from harness_core.errors import BadInput

Pair = tuple[Results, Results]


@dataclass(frozen=True)
class Comparison:
    """The difference A minus B in one metric, on the tasks for which both have a score."""

    a: Results
    b: Results
    metric: str
    tasks: int = 0
    # The remaining fields are None or empty if the two cells share no task.
    a_score: float | None = None
    b_score: float | None = None
    result: Difference | None = None
    p_holm: float | None = None
    a_better: Sequence[str] = ()
    b_better: Sequence[str] = ()
    # Set if the more expensive cell was limited to the cheaper one's cost.
    equal_cost: EqualCost | None = None


def selected_pairs(results: Sequence[Results], a: str, b: str) -> tuple[list[Pair], list[str]]:
    """Returns the pairs of cells that two selectors ask for, and the settings that tell those cells apart."""
    by_cell = {each.cell: each for each in results}
    first, second = ([by_cell[cell] for cell in select(list(by_cell), [terms])] for terms in (a, b))
    free = named_keys(a) | named_keys(b)
    keys = telling_keys([each.cell for each in results if each in first or each in second])
    # First let cells differ only in the keys that both selectors name, and then in those that either names.
    if pairs := pair_up(first, second, named_keys(a) & named_keys(b)) or pair_up(first, second, free):
        return pairs, keys
    if first == second and len({each.cell.dataset_id for each in first}) == len(first):
        raise BadInput(f"{a} and {b} select the same cells.")
    rivals = [(x, y) for x in first for y in second if x is not y and x.cell.dataset_id == y.cell.dataset_id]
    if not rivals:
        raise BadInput(f"{a} and {b} did not run on the same benchmark with the same content.")
    if len({x.cell.dataset_id for x, _ in rivals}) == len(rivals):
        # Each benchmark has just one candidate pair, so use it. The cells' names show how else they differ.
        return rivals, keys
    differences = min((_other_differences(x.cell, y.cell, free) for x, y in rivals), key=len)
    raise BadInput(
        f"Cells with {a} and {b} also differ in {', '.join(differences)}. To compare them anyway, "
        f"name that on both sides, as in {a},{differences[0]}=VALUE."
    )


def pair_up(first: Sequence[Results], second: Sequence[Results], free: Collection[str]) -> list[Pair]:
    """Pairs cells on the same data set that differ only in the `free` keys or groups of keys."""
    candidates = defaultdict(list)
    labels = ["dataset_id", *(label for label in ("backbone", "harness") if label not in free)]
    for b in second:
        candidates[tuple(getattr(b.cell, label) for label in labels)].append(b)
    pairs: dict[frozenset[Results], Pair] = {}
    for a in first:
        for b in candidates[tuple(getattr(a.cell, label) for label in labels)]:
            if a is not b and not _other_differences(a.cell, b.cell, free):
                pairs.setdefault(frozenset((a, b)), (a, b))
    return list(pairs.values())


def _other_differences(a: StoredCell, b: StoredCell, free: Collection[str]) -> list[str]:
    """Returns the labels and settings in which two cells differ, other than the `free` ones."""
    keys = []
    for key in dict.fromkeys(["backbone", "harness", *a.settings, *b.settings]):
        values = a.value(key), b.value(key)
        is_free = any(key == name or key.startswith(f"{name}.") for name in free)
        if not is_free and values[0] != values[1] and NOT_APPLICABLE not in values:
            keys.append(key)
    return keys


def compare(pairs: Sequence[Pair], at_equal_cost: bool = False) -> list[Comparison]:
    """Compares each pair in each metric, and applies Holm's correction over all pairs, for each metric.

    A pair without a p-value, as when a cell was eliminated or withdrawn, counts as p = 1. Leaving it out
    would weaken the correction, and could award stars that the full sweep would not.
    """
    comparisons = []
    for pair in pairs:
        terms = equal_cost(*pair) if at_equal_cost else None
        a, b = terms.apply(*pair) if terms else pair
        for metric in (metric for metric in a.metrics if metric in b.metrics):
            found = replace(_compare(a, b, metric), equal_cost=terms)
            if terms and terms.share < 1:
                # A share scales down every score of one cell, which would list each tie as the other's win.
                unscaled = _compare(*pair, metric)
                found = replace(found, a_better=unscaled.a_better, b_better=unscaled.b_better)
            comparisons.append(found)
    families: dict[str, dict[int, float | None]] = defaultdict(dict)
    for index, comparison in enumerate(comparisons):
        families[comparison.metric][index] = comparison.result.p_value if comparison.result else None
    for family in families.values():
        corrected = holm([1.0 if p_value is None else p_value for p_value in family.values()])
        for (index, p_value), p_holm in zip(family.items(), corrected, strict=True):
            if p_value is not None:
                comparisons[index] = replace(comparisons[index], p_holm=p_holm)
    return comparisons


def _compare(a: Results, b: Results, metric: str) -> Comparison:
    first, second = a.by_task(metric), b.by_task(metric)
    shared, in_first, in_second = np.intersect1d(first.tasks, second.tasks, True, return_indices=True)
    if not len(shared):
        return Comparison(a, b, metric)
    differences = first.means[in_first] - second.means[in_second]
    single = first.episodes[in_first].max() == second.episodes[in_second].max() == 1
    result = paired_difference(
        differences, first.clusters[in_first], single_binary=single and first.binary and second.binary
    )
    if a.elimination or b.elimination:
        # A race stopped the cell because of its scores, but the tests assume a fixed number of tasks.
        result = Difference(result.difference)
    ids = a.column("task_id")[np.searchsorted(a.column("task"), shared)]
    return Comparison(
        a,
        b,
        metric,
        len(shared),
        float(first.means[in_first].mean()),
        float(second.means[in_second].mean()),
        result,
        a_better=ids[differences > 1e-12].tolist(),
        b_better=ids[differences < -1e-12].tolist(),
    )
