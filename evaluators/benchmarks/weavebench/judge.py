"""WeaveBench's judge: an agent in a sandbox of its own, with a shell and a picture viewer."""

import asyncio
from functools import partial
from typing import Any, Literal, NoReturn

from evaluators.benchmarks.weavebench.case import CASE, Case, build_case
from evaluators.benchmarks.weavebench.score import Verdict
from evaluators.scoring.grader import Grade, Grader, Submission, Ungraded
from evaluators.scoring.pictures import shown_picture
from harness_core.budget import Budget
from harness_core.digests import digest
from harness_core.episode import Episode
from harness_core.harnesses.loop import run_tool_loop
from harness_core.harnesses.sandbox_tools import sandbox_tools
from harness_core.messages import Message
from harness_core.prompts import Prompt
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.docker.backend import Docker
from harness_core.sandboxes.sandbox import Environment, Sandbox, SandboxBackend, TooLarge
from harness_core.tools import Arguments, Finish, Refused, Shown, Tool

JudgeSandbox = Literal["bubblewrap", "docker"]

_SYSTEM = Prompt(__file__, "judge.md")
_TURNS = 100
_SECONDS = 1800


class ViewImage(Arguments):
    """Look at a picture file. Turn anything else, such as a page of a PDF, into a PNG in /tmp first."""

    path: str


class WeaveBenchJudge(Grader):
    incidental = frozenset({"sandbox"})

    # The sandbox in which the judge inspects the deliverables.
    sandbox: JudgeSandbox = "bubblewrap"

    @property
    def label(self) -> str:
        return "agent as judge"

    @property
    def metrics(self) -> tuple[str, ...]:
        return ("pass_rate", "overall")

    @property
    def needs_judge(self) -> bool:
        return True

    @property
    def backend(self) -> SandboxBackend:
        return (Bubblewrap if self.sandbox == "bubblewrap" else Docker)(name=self.sandbox)

    def identity(self) -> dict[str, Any]:
        return {"prompt": digest(_SYSTEM.source)[:8]}

    def grade(self, submission: Submission) -> None:
        """Always defers to the judge, which grades what the agent left behind however the episode ended."""

    async def judge(self, submission: Submission, episode: Episode) -> Grade:
        if episode.backbone.sees_images is False:
            raise Ungraded(f"the judge {episode.backbone.name} cannot see images")
        case = await asyncio.to_thread(build_case, submission, episode.attempt.scratch / "case")
        remarks = submission.collected.get("remarks", [])
        history = [
            Message("system", _SYSTEM.render(case=CASE)),
            Message("user", "\n".join(["Grade the attempt. Begin with task.md.", *remarks])),
        ]
        async with self.backend.open(Environment(workdir=CASE, memory_mb=2048), case.mounts) as sandbox:
            judge = episode.for_role(episode.role, sandbox=sandbox, budget=Budget(turns=_TURNS))
            tools: list[Tool[Any]] = [
                *sandbox_tools(judge),
                Tool("view_image", ViewImage, partial(_view_image, sandbox)),
                Tool("submit", Verdict, partial(_submit, case)),
            ]
            async with episode.clock.limit(_SECONDS):
                verdict: Verdict = await run_tool_loop(judge, history, tools, _no_verdict)
        return Grade(verdict.metrics, _reason(verdict))


async def _view_image(sandbox: Sandbox, arguments: ViewImage) -> Shown:
    try:
        content = None if "\0" in arguments.path else await sandbox.read(arguments.path)
    except TooLarge as error:
        raise Refused(str(error)) from None
    if content is None:
        raise Refused(f"There is no file {arguments.path}.")
    return await asyncio.to_thread(shown_picture, content)


async def _submit(case: Case, verdict: Verdict) -> Finish[Verdict]:
    if verdict.is_hack and not any(map(case.has_call, verdict.hack_evidence_quotes)):
        raise Refused(
            "None of hack_evidence_quotes is in the agent's tool calls. Copy an unbroken piece of the "
            "offending call from actions.jsonl, with nothing added, or set is_hack to false. Submit again."
        )
    return Finish(verdict)


def _no_verdict(prose: str) -> NoReturn:
    raise Ungraded(f"the judge replied in prose instead of calling submit: {prose[:200]}")


def _reason(verdict: Verdict) -> str:
    scores = ", ".join(f"{name} {score:g}" for name, score in verdict.capped_dimensions.items())
    hack = f" Cheating: {' | '.join(verdict.hack_evidence_quotes)}" if verdict.is_proven_hack else ""
    return f"{verdict.summary} ({scores}){hack}"
