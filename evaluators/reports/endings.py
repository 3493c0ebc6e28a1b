"""Notes and fields on unusual episodes: no answer, a reply that was cut off, or no recorded model call."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from evaluators.analysis.results import Results
from evaluators.reports.figures import counted, percent
from harness_core.outcomes import Outcome


def ending_fields(results: Results) -> dict[str, Any]:
    return {
        "endings": results.tally("outcome"),
        "remedies": results.tally("remedy"),
        "answers_without_a_call": answers_without_a_call(results),
        "cut_replies": int(np.nansum(results.column("cut_replies"))),
        "resampled_episodes": resampled_episodes(results),
    }


def ending_notes(results: Results) -> Iterator[str]:
    endings = Counter(results.tally("outcome"))
    started = endings.total()
    del endings[Outcome.ANSWERED]
    if endings:
        listed = ", ".join(f"{count:,} {outcome}" for outcome, count in endings.most_common())
        yield f"{endings.total():,} of {counted(started, 'episode')} with no answer ({listed})."
    for remedy, count in results.tally("remedy").items():
        yield f"{counted(count, 'episode')} that the set-up ended, not the model. {remedy}"
    if count := resampled_episodes(results):
        points = percent(_resampled_share(results))
        yield (
            f"{counted(count, 'episode')} in which a long reply was cut off and requested again. That "
            f"favours short replies, and can have moved the score by up to {points} points. To avoid it, set "
            "max_output_tokens, for the backbone and any judge, to a limit that fits within the context "
            "window and call_seconds."
        )
    if count := answers_without_a_call(results):
        yield (
            f"{counted(count, 'answer')} with no recorded model call. "
            "Calls that bypass Episode.ask_model are missing from the cost, the budgets and the trace."
        )


def answers_without_a_call(results: Results) -> int:
    """A harness that names no backbone, such as the oracle, is not expected to call one."""
    if results.cell.backbone == "none":
        return 0
    return int((results.column("outcome")[results.column("turns") == 0] == Outcome.ANSWERED.value).sum())


def resampled_episodes(results: Results) -> int:
    """Counts the scored episodes in which a reply was discarded for its length."""
    return int((results.column("cut_replies")[results.column("scored")] > 0).sum())


def _resampled_share(results: Results) -> float:
    """The largest weight that resampled episodes have in any score. All others ran as they would have."""
    is_resampled = results.column("cut_replies") > 0
    weights = (
        results.averaged_by_task(np.where(np.isnan(results.scores(metric)), np.nan, is_resampled)).means
        for metric in results.ranking_metrics
    )
    return max((float(each.mean()) for each in weights if len(each)), default=0.0)
