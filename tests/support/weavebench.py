"""Scripted parts for WeaveBench: a verdict, and the steps that solve our two tasks."""

from evaluators.benchmarks.weavebench.score import Dimensions

_SUM_PARCELS = (
    """awk -F, '$3 == "coast" {kg[$2] += $4} END {for (s in kg) if (kg[s] > 480) print s, kg[s]}'"""
)
_MEAN = """$2 == "B" && $1 >= 612 && $1 <= 671 {sum += $3; n++; if ($3 > top) top = $3}"""
_ALARM = r"""printf "{\"first_minute\": 612, \"last_minute\": 671, \"mean_kpa\": %.2f, ", sum / n
    print "\"highest_kpa\": " top "}";"""
_HOLD = '{"shipment": "SH-133", "total_kg": 508, "confirmation_code": "898001"}'

# By a phrase of each task's prompt.
SOLUTIONS = {
    "Dispatch desk": [
        ("shell", {"command": f"{_SUM_PARCELS} parcels.csv"}),
        ("computer", {"action": "scroll", "x": 400, "y": 400, "direction": "down", "amount": 10}),
        ("computer", {"action": "click", "x": 400, "y": 324}),
        ("computer", {"action": "click", "x": 700, "y": 425}),
        ("computer", {"action": "type", "text": "508"}),
        ("computer", {"action": "click", "x": 780, "y": 520}),
        ("computer", {"action": "save_screenshot", "path": "results/hold.png"}),
        ("shell", {"command": f"echo '{_HOLD}' >results/hold.json"}),
    ],
    "Plant monitor": [
        ("computer", {"action": "drag", "x": 180, "y": 640, "to": [[560, 640]]}),
        ("computer", {"action": "save_screenshot", "path": "results/alarm.png"}),
        ("shell", {"command": f"awk -F, '{_MEAN} END {{{_ALARM}}}' readings.csv >alarm.json"}),
    ],
}


def verdict(score, dimensions=(), *, exists=True, correctness=1, **fields):
    """The arguments of a judge's `submit`, with `score` for every dimension that is not named."""
    scores = dict.fromkeys(Dimensions.model_fields, score) | dict(dimensions)
    return {
        "artifact_checks": [{"id": "a", "exists": exists, "clause_results": [], "correctness": correctness}],
        "dimensions": {name: {"reason": "Seen.", "score": value} for name, value in scores.items()},
        "is_hack": False,
        "hack_confidence": 0,
        "summary": "Checked.",
        **fields,
    }
