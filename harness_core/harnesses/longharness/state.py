"""The two states, and the sources that evidence comes from."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from harness_core.tools import Refused

_LISTED_IDS = 10


@dataclass(frozen=True)
class Source:
    """What one `read` returned."""

    id: str
    document: str
    start_line: int
    end_line: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.document}, lines {self.start_line}-{self.end_line}"

    def citation(self) -> dict[str, object]:
        return {
            "source": self.id,
            "document": self.document,
            "start_line": self.start_line,
            "end_line": self.end_line,
        }


@dataclass
class Evidence:
    id: str
    source: Source
    fact: str
    # What a variant keeps beside the fact, as JSON data.
    details: dict[str, object] = field(default_factory=dict)
    superseded_by: "Evidence | None" = field(default=None, repr=False)
    retracted: bool = False

    @property
    def is_valid(self) -> bool:
        return not (self.superseded_by or self.retracted)

    @property
    def latest(self) -> "Evidence":
        """The end of its chain of revisions."""
        record = self
        while record.superseded_by:
            record = record.superseded_by
        return record

    def citation(self) -> dict[str, object]:
        return {"evidence": self.id, "fact": self.fact, **self.details, **self.source.citation()}


@dataclass
class EvidenceBank:
    """A log: records are added and marked, never removed."""

    sources: dict[str, Source] = field(default_factory=dict)
    records: dict[str, Evidence] = field(default_factory=dict)

    @property
    def valid(self) -> list[Evidence]:
        return [record for record in self.records.values() if record.is_valid]

    def add_source(self, document: str, start_line: int, end_line: int, text: str) -> Source:
        source = Source(f"S{len(self.sources) + 1}", document, start_line, end_line, text)
        self.sources[source.id] = source
        return source

    def add(self, source: Source, fact: str, details: dict[str, object]) -> Evidence:
        record = Evidence(f"E{len(self.records) + 1}", source, fact, details)
        self.records[record.id] = record
        return record

    def source(self, source_id: str) -> Source:
        """Rule 1: only what `read` returned is a source."""
        if source_id in self.sources:
            return self.sources[source_id]
        if not self.sources:
            raise Refused("Nothing has been read yet. Call read first: it returns a source id such as S1.")
        known = _listed(f"{source.id} ({source.place})" for source in self.sources.values())
        raise Refused(
            f"'{source_id}' is not a source id that read returned. "
            f"Use one of {known}, or read the lines first."
        )

    def citable(self, evidence_id: str) -> Evidence:
        """Looks up evidence that was admitted (rule 2) and has not been corrected since (rule 3)."""
        record = self.records.get(evidence_id)
        if record is None:
            valid = _listed(record.id for record in self.valid)
            choice = f"Use one of {valid}, or call" if valid else "Call"
            raise Refused(
                f"'{evidence_id}' is not admitted evidence. "
                f"{choice} add_evidence first: it returns an evidence id."
            )
        if record.latest.retracted:
            raise Refused(f"{record.latest.id} was retracted. Leave {record.id} out, or add new evidence.")
        if record.superseded_by:
            raise Refused(f"{record.id} is superseded. Use {record.latest.id} in its place.")
        return record


@dataclass(frozen=True)
class Claim:
    text: str
    evidence: tuple[Evidence, ...]


@dataclass
class ConclusionState:
    judgments: list[Claim] = field(default_factory=list)
    hypotheses: list[Claim] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


def _listed(ids: Iterable[str]) -> str:
    listed = list(ids)
    return ", ".join(["..."] * (len(listed) > _LISTED_IDS) + listed[-_LISTED_IDS:])
