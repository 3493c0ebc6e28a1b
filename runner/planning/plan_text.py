"""The text that `plan` prints, and that `run` prints before it starts."""

from collections.abc import Callable, Sequence
from typing import Any

import yaml

from evaluators.reports.figures import counted
from evaluators.reports.tables import Table, as_text
from harness_core.dotted import flatten
from harness_core.secrets import redact
from runner.bundling.manifest import check_against_bundle
from runner.console import figure
from runner.planning.forecast import Outlook, Range
from runner.planning.grid import Grid
from runner.planning.plan import Plan, PlannedCell

# The forecast of time assumes this concurrency, since an endpoint's real capacity is found only by running.
_ASSUMED_CALLS_IN_FLIGHT = 16
_FIGURES = ("reused", "new", "cost of new episodes")


def resolved_config(grid: Grid) -> str:
    common = grid.settings.record() | {"executor": grid.executor.record()}
    if grid.judges:
        judges = [judge.record() for judge in grid.judges]
        common["judge"] = judges[0] if len(judges) == 1 else judges
    configs = [cell.config() | common for cell in grid.cells]
    return redact(yaml.safe_dump_all(configs, sort_keys=False, allow_unicode=True))


def cell_table(outlooks: Sequence[Outlook]) -> str:
    varying = _varying_settings(outlooks)
    header = ["benchmark", "backbone", "harness", *varying, *_FIGURES]
    rows = [
        [
            *outlook.planned.cell.labels.values(),
            *(_setting(outlook.planned, key) for key in varying),
            str(outlook.reused),
            str(len(outlook.new)),
            cost_in_words([outlook]),
        ]
        for outlook in outlooks
    ]
    return as_text([Table("Planned cells", header, rows, names=len(header) - len(_FIGURES))])


def summary(plan: Plan, outlooks: Sequence[Outlook]) -> list[str]:
    new, reused = sum(len(each.new) for each in outlooks), sum(each.reused for each in outlooks)
    lines = [*check_against_bundle(plan), *(f"Skipped {pair}." for pair in plan.grid.skipped)]
    lines += dict.fromkeys(line for data in plan.benchmarks for line in data.left_out)
    lines += [
        f"{each.planned.cell.title}: {len(each.new)} episodes are new because of {'; '.join(each.changes)}."
        for each in outlooks
        if each.changes
    ]
    lines += [
        f"{each.planned.cell.title}: the context_window is larger now, so "
        f"{counted(len(each.outgrown), 'episode')} that overflowed the old one will run again."
        for each in outlooks
        if each.outgrown
    ]
    cost = f" Cost of the new episodes: {cost_in_words(outlooks)}." if new else ""
    lines.append(f"{counted(len(outlooks), 'cell')}: {reused:,} episodes reused, {new:,} new.{cost}")
    if any(each.new and plan.pays_a_judge(each.planned) for each in outlooks):
        lines.append("The judge's calls cost extra. They count against max_cost_usd too.")
    if saved := sum(each.eliminated for each in outlooks):
        lines.append(f"The race skips {saved:,} more in eliminated cells. Leave out race=true to run them.")
    if new and plan.grid.settings.race:
        lines.append(
            "These figures assume that the race eliminates no further cell. The chance that it eliminates "
            f"the full sweep's winner is at most {plan.grid.settings.race_error_rate * 100:g}% "
            "(race_error_rate)."
        )
    return lines


def forecast(plan: Plan, outlooks: Sequence[Outlook]) -> list[str]:
    if not any(each.new for each in outlooks):
        return []
    tokens, seconds = _total(outlooks, "tokens"), _total(outlooks, "seconds")
    if tokens is None or seconds is None:
        advice = "For a forecast of tokens, dollars and hours, run a pilot with limit=5 and plan again."
        if not any(each.highest_cost() for each in outlooks):
            return [advice]
        return [
            "'At most' assumes that every turn fills the context window. Real costs are far lower.",
            advice,
        ]
    new = sum(len(each.new) for each in outlooks)
    at_once = min(_ASSUMED_CALLS_IN_FLIGHT, plan.grid.settings.concurrency, new)
    unit, unit_seconds = ("Hours", 3600) if seconds.expected / at_once >= 3600 else ("Minutes", 60)
    duration = _range(seconds, "{:,.1f}".format, 1 / unit_seconds / at_once)
    return [
        f"Tokens: {_range(tokens, '{:,.0f}'.format)}.",
        f"{unit} at {at_once} episodes at a time: {duration}.",
        "Each range is the sum of the cells' 95% prediction intervals, from their finished episodes.",
    ]


def _total(outlooks: Sequence[Outlook], measure: str) -> Range | None:
    ranges = [outlook.forecast(measure) for outlook in outlooks]
    return None if None in ranges else sum(filter(None, ranges), Range(0, 0, 0))


def cost_in_words(outlooks: Sequence[Outlook]) -> str:
    bounds = [outlook.highest_cost() for outlook in outlooks]
    if all(bound == 0 for bound in bounds):
        return "$0"
    if expected := _total(outlooks, "cost_usd"):
        return _range(expected, lambda cost: f"${figure(cost)}")
    if None not in bounds:
        return f"at most ${figure(sum(filter(None, bounds)))}"
    backbones = [backbone for each in outlooks if each.to_run for backbone in each.planned.cell.backbones]
    has_prices = all(backbone.rates.is_known for backbone in backbones)
    return "unknown until a pilot has run" if has_prices else "unknown (no price is set)"


def _range(value: Range, form: Callable[[float], str], scale: float = 1) -> str:
    low, expected, high = (form(each * scale) for each in (value.low, value.expected, value.high))
    return f"about {expected} ({low} to {high})"


def _setting(planned: PlannedCell, key: str) -> str:
    """The value to show for a setting: its default if it was not set, or "-" if the harness ignores it."""
    cell, (group, _, name) = planned.cell, key.partition(".")
    is_ignored = {"budget": name, "retriever": group}.get(group) not in (None, *cell.uses)
    value = planned.settings.get(key, None if is_ignored else flatten(cell.config()).get(key))
    if isinstance(value, bool):
        return str(value).lower()
    return "-" if value is None else str(value)


def _varying_settings(outlooks: Sequence[Outlook]) -> list[str]:
    """The settings that tell apart cells with the same labels."""
    first_by_title: dict[str, dict[str, Any]] = {}
    varying: set[str] = set()
    for outlook in outlooks:
        settings = outlook.planned.settings
        first = first_by_title.setdefault(outlook.planned.cell.title, settings)
        varying |= {key for key in first | settings if first.get(key) != settings.get(key)}
    return sorted(varying)
