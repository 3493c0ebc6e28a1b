"""The switches of the verified variant."""

from typing import Literal

from pydantic import Field

from harness_core.harnesses.longharness.features import Features


class Checks(Features):
    """With all four switches off, the model is sent exactly what `longharness` sends."""

    # The checks need the EvidenceBank, so it cannot be turned off.
    evidence_bank: Literal[True] = True

    # Whether evidence must come with a quote that occurs in its source, and with values that occur in the
    # quote.
    check_transcription: bool = True
    # Whether calculations name evidence by id, and the numbers in an answer are checked against the evidence
    # and the results.
    bind_calculations: bool = True
    # Whether a revision or retraction marks all that depends on it as stale, and holds back an answer that
    # rests on something stale.
    propagate_corrections: bool = True
    # Whether a long history is replaced by a recap, the latest turns and the current state.
    bound_context: bool = True
    # With `bound_context`, the history is rebuilt when its turns pass this many tokens, or sooner if the
    # request nears 70% of the context window.
    history_tokens: int = Field(40_000, ge=1000)

    @property
    def tracks_calculations(self) -> bool:
        return self.bind_calculations or self.propagate_corrections

    @property
    def takes_values(self) -> bool:
        return self.check_transcription or self.tracks_calculations
