"""What `plan --detect` says: the repeats and dollars that it takes to detect a difference."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evaluators.analysis.cells import read_cells
from evaluators.analysis.power import Need, Spread, measure_spread, need
from evaluators.analysis.results import read_results
from evaluators.analysis.statistics import ALPHA, POWER
from evaluators.reports.figures import counted
from evaluators.store import Store
from runner.planning.forecast import Outlook
from runner.planning.plan import Plan
from runner.planning.plan_text import cost_in_words


def detection(plan: Plan, store: Store | None, ahead: Sequence[Outlook], points: float) -> Iterator[str]:
    yield (
        f"To detect a difference of {points:g} points between two cells {POWER:.0%} of the time, "
        f"at p < {ALPHA} before any correction for several comparisons:"
    )
    stored = {cell.cell_id: cell for cell in read_cells(store)} if store else {}
    for data in plan.benchmarks:
        own = [each for each in ahead if each.planned.data is data]
        if not own:
            continue
        pilot = [stored[each.planned.id] for each in own if each.planned.id in stored]
        spread = measure_spread(read_results([store], pilot) if store else [])
        sizes = Counter(item.cluster or (item.task.id,) for item in data.selected)
        found = need(points, list(sizes.values()), spread)
        yield f"  {data.benchmark.name}: {_repeats(found, own)} {_basis(spread)}"


def _repeats(found: Need, ahead: Sequence[Outlook]) -> str:
    tasks, instead = counted(found.tasks, "task"), f"about {found.tasks_for_one_repeat:,} such tasks"
    if found.repeats is None:
        least = f", which can detect {found.floor:.1f} points at best" if 0 < found.floor <= 100 else ""
        return f"no number of repeats is enough on {tasks}{least}. It takes {instead}, run once."
    lacking = [replace(each, new=[], further=_lacking(each, found.repeats)) for each in ahead]
    episodes = sum(each.further for each in lacking)
    cost = f"{counted(episodes, 'new episode')}. Their cost: {cost_in_words(lacking)}"
    text = f"repeats={found.repeats} on {tasks}: {cost if episodes else 'the store has them all'}."
    return text + f" With one repeat it takes {instead}." * (found.repeats > 1)


def _lacking(outlook: Outlook, repeats: int) -> int:
    tasks = {item.task.id for item in outlook.planned.data.selected}
    done = sum(each["task_id"] in tasks and each["repeat"] < repeats for each in outlook.finished)
    return repeats * len(tasks) - done


def _basis(spread: Spread) -> str:
    if not spread.pilot_tasks:
        return (
            "There is no pilot of a useful size, so this treats every episode as a coin flip. "
            "Run limit=20 repeats=2 on two cells or more, and plan again."
        )
    pilot = f"From the {counted(spread.pilot_tasks, 'task')} in the store"
    if spread.has_repeats:
        return f"{pilot}."
    return (
        f"{pilot}, assuming that cells differ on a task only by luck. More may be needed; "
        "a pilot with repeats=2 would show that."
    )
