"""Notes and fields on unusual episodes: no answer, a reply that was cut off, or no recorded model call."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from evaluators.analysis.results import Results
from evaluators.reports.figures import counted
from harness_core.outcomes import Outcome


def ending_fields(results: Results) -> dict[str, Any]:
    return {
        "endings": results.tally("outcome"),
        "remedies": results.tally("remedy"),
        "answers_without_a_call": answers_without_a_call(results),
        "cut_replies": _cut_replies(results),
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
    if count := _cut_replies(results):
        yield (
            f"{counted(count, 'model call')} cut off by a reply limit that was lowered to fit max_cost_usd "
            "or the context window. Such a call is repeated, which favours short replies. To avoid this, "
            "leave more room under the cap."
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


def _cut_replies(results: Results) -> int:
    return int(np.nansum(results.column("cut_replies")))
