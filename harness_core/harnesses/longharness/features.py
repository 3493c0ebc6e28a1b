"""The parts of LongHarness that the ablations remove."""

from typing import Literal, Self

from pydantic import model_validator

from harness_core.settings import Settings


class Features(Settings):
    """A feature that is switched off disappears from the prompt, the tools and the state display."""

    # Whether the agent has the EvidenceBank, in which it records facts with their sources.
    evidence_bank: bool = True
    # Whether the agent can revise and retract evidence.
    corrections: bool = True
    # How the agent keeps its conclusions: in the `structured` Conclusion State, as free-text `notes`, or not
    # at all (`none`).
    conclusions: Literal["structured", "notes", "none"] = "structured"
    # Whether the prompt tells the agent to search for the gaps that it has listed.
    gap_guidance: bool = True

    @model_validator(mode="after")
    def _conclusions_cite_evidence(self) -> Self:
        if self.conclusions == "structured" and not self.evidence_bank:
            raise ValueError(
                "conclusions cite evidence, so evidence_bank=false needs conclusions=none or notes"
            )
        return self
