"""The base classes of graders that read a written answer."""

from abc import abstractmethod

from evaluators.scoring.grader import Grade, Grader, Submission
from harness_core.outcomes import Outcome


class AnswerGrader(Grader):
    """Grades a written answer. An episode that ended without an answer is wrong, whatever text it left."""

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("accuracy",)

    def grade(self, submission: Submission) -> Grade | None:
        if submission.outcome == Outcome.ANSWERED and submission.answer and submission.answer.strip():
            return self.grade_answer(submission.answer, submission)
        return Grade(self.without_answer(submission), f"no answer to grade: {submission.outcome}")

    @abstractmethod
    def grade_answer(self, answer: str, submission: Submission) -> Grade | None: ...

    def without_answer(self, submission: Submission) -> dict[str, float]:
        return dict.fromkeys(self.metrics, 0.0)


class RuleGrader(AnswerGrader):
    """Grades by rules, and also reports whether a wrong answer matches the key's superseded answer."""

    @abstractmethod
    def score(self, truth: str, answer: str, question: str) -> dict[str, float]:
        """Returns a score for each name in `metrics`."""

    def grade_answer(self, answer: str, submission: Submission) -> Grade:
        key, headline = submission.key, self.metrics[0]
        each = [self.score(truth, answer, submission.question) for truth in key.accepted]
        scores = {metric: max(one[metric] for one in each) for metric in each[0]}
        if key.superseded_answer:
            stale = (
                not scores[headline]
                and self.score(key.superseded_answer, answer, submission.question)[headline]
            )
            scores["superseded"] = float(stale)
        return Grade(scores)

    def without_answer(self, submission: Submission) -> dict[str, float]:
        scores = super().without_answer(submission)
        return scores | {"superseded": 0.0} if submission.key.superseded_answer else scores
