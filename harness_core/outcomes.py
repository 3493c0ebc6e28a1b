"""How an episode can end, and what each ending means."""

from enum import StrEnum


class Outcome(StrEnum):
    """How an episode ended. A final outcome is the model's own doing, and any other is missing data."""

    # The harness gave an answer.
    ANSWERED = "answered"
    # The model gave up or gave an empty answer, or a content filter blocked its reply.
    NO_ANSWER = "no_answer"
    # The episode used up its turns or another budget.
    BUDGET_EXHAUSTED = "budget_exhausted"
    # The conversation outgrew the model's context window.
    CONTEXT_OVERFLOW = "context_overflow"
    # The task's time limit ran out.
    TIMEOUT = "timeout"
    # The provider failed, or the server's settings spoiled the reply.
    PROVIDER_ERROR = "provider_error"
    # The sandbox did not start, or failed through no fault of the model.
    SANDBOX_ERROR = "sandbox_error"
    # The harness or an outside agent failed with an error.
    CRASHED = "crashed"
    # The run was stopped, or reached its cost cap.
    INTERRUPTED = "interrupted"

    @property
    def is_final(self) -> bool:
        """Whether the episode is scored and kept, as opposed to being missing data that is run again."""
        return IS_FINAL[self]


# A final ending is the model's own doing: it is scored and never run again, which would be a hidden
# best-of-n. Any other is missing data: its cell is incomplete, and the next run continues the episode.
IS_FINAL = {
    Outcome.ANSWERED: True,
    Outcome.NO_ANSWER: True,
    Outcome.BUDGET_EXHAUSTED: True,
    Outcome.CONTEXT_OVERFLOW: True,
    Outcome.TIMEOUT: True,
    Outcome.PROVIDER_ERROR: False,
    Outcome.SANDBOX_ERROR: False,
    Outcome.CRASHED: False,
    Outcome.INTERRUPTED: False,
}
FINAL_OUTCOMES = [outcome.value for outcome in Outcome if outcome.is_final]


class Ended(Exception):
    """Ends the episode, or one role's part in it, without an answer."""

    def __init__(self, outcome: Outcome, reason: str, remedy: str | None = None) -> None:
        """Give a `remedy`, which tells the user what to change, only if the set-up is at fault."""
        super().__init__(outcome, reason, remedy)
        self.outcome = outcome
        self.reason = f"{reason.rstrip('.')}. {remedy}" if remedy else reason
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.outcome}: {self.reason}"
