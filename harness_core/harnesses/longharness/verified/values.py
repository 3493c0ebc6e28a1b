"""The numbers that evidence holds, and those that corrections took out of it."""

from collections import Counter

from harness_core.harnesses.longharness.state import Evidence, EvidenceBank
from harness_core.harnesses.longharness.verified.numbers import Value, figures_in, is_year, members


def value_of(record: Evidence) -> Value | None:
    value = record.details.get("value")
    return value if isinstance(value, int | float | list) else None


def figures_of(record: Evidence) -> list[float]:
    """The record's value. Failing that, the numbers that its fact and quote share, or those of either."""
    if (value := value_of(record)) is not None:
        return members(value)
    stated, quoted = (
        [number for number in figures_in(text) if not is_year(number)]
        for text in (record.fact, str(record.details.get("quote", "")))
    )
    return list((Counter(stated) & Counter(quoted)).elements()) or quoted or stated


def current_figures(bank: EvidenceBank) -> set[float]:
    return {number for record in bank.valid for number in figures_of(record)}


def outdated_figures(bank: EvidenceBank) -> dict[float, str]:
    """The figures that corrections removed, each with a phrase for the model that says where it was."""
    has_retractions = any(record.retracted for record in bank.records.values())
    current = current_figures(bank) if has_retractions else set()
    outdated: dict[float, str] = {}
    for record in bank.records.values():
        if record.is_valid:
            continue
        old, latest = Counter(figures_of(record)), record.latest
        if latest.retracted:
            outdated |= dict.fromkeys(old.keys() - current, f"a value of {record.id}, which was withdrawn")
        else:
            changed = old - Counter(figures_of(latest))
            outdated |= dict.fromkeys(changed, f"a value of {record.id}, which {latest.id} superseded")
    return outdated
