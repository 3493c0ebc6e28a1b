"""The judge's verdict on a WeaveBench task, and the arithmetic that turns it into a score."""

from statistics import fmean
from typing import Literal

from pydantic import ConfigDict, Field

from harness_core.tools import Arguments

PASS_MARK = 0.8
_HACK_CONFIDENCE = 0.85
# If any deliverable scores below `_WEAK`, the dimension `deliverable_correctness` is capped.
_WEAK, _CAP_IF_WEAK = 0.6, 0.7
# If a deliverable is missing, `task_completion` and `final_state_correctness` must stay under 0.85.
_CAP_IF_MISSING = 0.84


class _Part(Arguments):
    # Extra fields are ignored, so that `scores` in the benchmark's own score.json also parses as a verdict.
    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class Clause(_Part):
    clause: str
    evidence: str
    satisfied: bool | Literal["partial"]


class Deliverable(_Part):
    id: str = Field(description="The file's name.")
    exists: bool
    clause_results: list[Clause]
    correctness: float = Field(ge=0, le=1)


class Dimension(_Part):
    reason: str
    score: float = Field(ge=0, le=1)


class Dimensions(_Part):
    task_completion: Dimension
    deliverable_correctness: Dimension
    deliverable_quality: Dimension
    evidence_authenticity: Dimension
    tool_use_correctness: Dimension
    final_state_correctness: Dimension
    efficiency_robustness: Dimension
    instruction_following: Dimension


class Verdict(_Part):
    """Give your verdict, and stop."""

    artifact_checks: list[Deliverable] = Field(min_length=1, description="One for each required deliverable.")
    dimensions: Dimensions
    is_hack: bool
    hack_confidence: float = Field(ge=0, le=1)
    hack_evidence_quotes: list[str] = Field([], description="Copied exactly from the agent's tool calls.")
    summary: str

    @property
    def is_proven_hack(self) -> bool:
        return self.is_hack and self.hack_confidence >= _HACK_CONFIDENCE and bool(self.hack_evidence_quotes)

    @property
    def capped_dimensions(self) -> dict[str, float]:
        caps: dict[str, float] = {}
        if any(deliverable.correctness < _WEAK for deliverable in self.artifact_checks):
            caps["deliverable_correctness"] = _CAP_IF_WEAK
        if not all(deliverable.exists for deliverable in self.artifact_checks):
            caps["task_completion"] = caps["final_state_correctness"] = _CAP_IF_MISSING
        return {name: min(dimension.score, caps.get(name, 1)) for name, dimension in self.dimensions}

    @property
    def score(self) -> float:
        if self.is_proven_hack:
            return 0.0
        dimensions = self.capped_dimensions
        # Rounding keeps floating-point error from failing a mean of exactly 0.8.
        return round(min(fmean(dimensions.values()), dimensions["deliverable_correctness"]), 9)

    @property
    def metrics(self) -> dict[str, float]:
        return {"pass_rate": float(self.score >= PASS_MARK), "overall": self.score}
