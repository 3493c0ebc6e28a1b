"""Formats numbers, in the same way for every table."""

from evaluators.analysis.eliminations import Elimination
from evaluators.analysis.results import Results
from evaluators.analysis.standing import Score
from evaluators.analysis.statistics import ALPHA, Difference

NOTHING = "-"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share * 100:.1f}"


def score_with_interval(score: Score, marks: str = "") -> str:
    spread = "" if score.sd is None else f" ± {percent(score.sd)}"
    interval = "" if score.low is None else f" [{percent(score.low)}, {percent(score.high)}]"
    return f"{percent(score.mean)}{marks}{spread}{interval}"


def bounds(score: Score) -> str:
    return NOTHING if score.worst is None else f"{percent(score.worst)} to {percent(score.best)}"


def points(difference: float) -> str:
    return f"{round(difference * 100, 1) + 0:+.1f}"


def difference_with_interval(result: Difference | None) -> str:
    if result is None or result.low is None or result.high is None:
        return points(result.difference) if result else NOTHING
    return f"{points(result.difference)} [{points(result.low)}, {points(result.high)}]"


def stars(p_value: float | None) -> str:
    return "" if p_value is None else "*" * sum(p_value < level for level in (ALPHA, 0.01, 0.001))


def probability(p_value: float | None) -> str:
    return NOTHING if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def quantity(number: float | None) -> str:
    if number is None:
        return NOTHING
    if number >= 999_950:
        return f"{number / 1e6:.1f}M"
    if number >= 999.5:
        return f"{number / 1e3:.1f}k"
    if 0 < number < 0.05:
        return "<0.1"
    return f"{round(number, 0 if number >= 100 else 1):g}"


def shortfall(results: Results) -> str:
    missing = ", ".join(f"{count:,} {why}" for why, count in results.missing.items())
    counts = f"{len(results):,} planned, {results.scored:,} scored and {results.failed:,} failed"
    return f"{counts} (missing: {missing})"


def elimination(why: Elimination) -> str:
    return (
        f"after round {why.round} ({why.tasks:,} of {why.tasks_in_race:,} tasks), with {why.metric} "
        f"{percent(why.score)} against {percent(why.leader_score)} for {why.leader}"
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
