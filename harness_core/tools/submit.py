"""The `submit` tool, which ends the work with an answer."""

from harness_core.task import Answer
from harness_core.tools import Arguments, Finish, Refused


class Submit(Arguments):
    """Give the final answer, bare, and stop."""

    # The final answer, without any explanation.
    answer: str


async def submit(arguments: Submit) -> Finish[Answer]:
    """Ends a tool loop with the answer. Offer it as `Tool("submit", Submit, submit)`."""
    if not arguments.answer.strip():
        raise Refused("The answer is empty. Submit your best answer.")
    return Finish(Answer(arguments.answer.strip()))
