"""Turns the rewards that a task's verifier wrote into a grade."""

from statistics import fmean

from evaluators.analysis.departures import CHANGED_PROGRAMS, IMAGES, UNOFFICIAL
from evaluators.scoring.grader import Grade, Grader, Submission, Ungraded

_HEADLINE = "reward"
# Metrics become columns of the tables, so a reward with one of these names gets a prefix.
_TAKEN_NAMES = """
    success superseded benchmark backbone harness status planned scored failed complete eliminated endings
    official unofficial grader tasks repeats repeat outcome answer turns seconds reason missing
"""


class RewardGrader(Grader):
    """Reports `success`, and each other named reward as a metric of its own."""

    version = 2

    @property
    def label(self) -> str:
        return "task's verifier"

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("success",)

    def grade(self, submission: Submission) -> Grade:
        """Grades the state that the agent left behind, however its episode ended."""
        steps: list[dict[str, float]] = submission.collected["rewards"]
        if submission.collected["strategy"] == "final":
            steps = steps[-1:]
        headlines = [_headline(step) for step in steps]
        metrics = {"success": fmean(headlines)}
        remarks = [f"reward {', '.join(f'{each:g}' for each in headlines)}"]
        if departures := submission.collected.get("departures"):
            remarks.insert(0, f"{UNOFFICIAL}{', and '.join(departures)}")
        if images := submission.collected.get("images"):
            remarks.append(f"{IMAGES}{' '.join(each[:12] for each in images)}")
        if (programs := submission.collected.get("changed_programs")) and metrics["success"]:
            remarks.append(f"{CHANGED_PROGRAMS}{', '.join(programs)}")
        for name in dict.fromkeys(name for step in steps for name in step if name != _HEADLINE):
            mean = fmean(step.get(name, 0) for step in steps)
            if 0 <= mean <= 1:
                metrics[_metric_name(name)] = mean
            else:
                remarks.append(f"{name} is {mean:g}, which is not between 0 and 1 and so is not a metric")
        if any(len(step) > 1 and step.keys().isdisjoint([_HEADLINE, "success"]) for step in steps):
            remarks.append("no reward is named 'reward' or 'success', so success is their mean")
        if failure := submission.collected.get("broken_verifier"):
            remarks.append(
                f"the verifier works on an untouched machine, but on the agent's machine {failure}"
            )
        return Grade(metrics, "; ".join([*remarks, *submission.collected.get("remarks", ())]))


def _headline(rewards: dict[str, float]) -> float:
    """Returns the reward named `reward` or `success`, or else the mean of those between 0 and 1."""
    named = [rewards[name] for name in (_HEADLINE, "success") if name in rewards]
    counted = named[:1] or list(rewards.values())
    if not (shares := [reward for reward in counted if 0 <= reward <= 1]):
        raise Ungraded(f"the verifier's reward, {counted[0]:g}, is not between 0 and 1")
    return fmean(shares)


def _metric_name(name: str) -> str:
    is_taken = name in _TAKEN_NAMES.split() or name.endswith(("_id", "_usd", "_tokens", "_low", "_high"))
    return f"reward_{name}" if is_taken else name
