"""The grader for short answers in words."""

from evaluators.scoring.answers import RuleGrader


class TextGrader(RuleGrader):
    """Accepts the key's words in order, ignoring case, accents, punctuation and a leading article."""

    version = 4

    @property
    def label(self) -> str:
        return "text match"

    def score(self, truth: str, answer: str, question: str) -> dict[str, float]:
        from evaluators.scoring.rules.statement import reply_text, stated_answer, without_markup
        from evaluators.scoring.rules.words import gives_words, words

        # The key itself may hold what looks like markup, or the words "the answer is".
        is_same = words(truth) == words(reply_text(answer))
        return {
            "accuracy": float(is_same or gives_words(without_markup(truth), stated_answer(answer), question))
        }
