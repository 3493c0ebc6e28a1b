"""A lenient grader: an answer is right if the key occurs in it."""

from harnessgrid import Grade, Grader, Submission


class Contains(Grader):
    def grade(self, submission: Submission) -> Grade:
        is_right = submission.key.answer.casefold() in (submission.answer or "").casefold()
        return Grade({"accuracy": float(is_right)})
