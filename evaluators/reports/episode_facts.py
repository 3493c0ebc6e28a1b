"""An episode's outcome, grade and spend as text, shared by the terminal and the page."""

from typing import Any

import orjson

from evaluators.analysis.joins import GRADE_REASON
from evaluators.reports.figures import counted, dollars
from evaluators.reports.lookup import FoundEpisode
from evaluators.traces import StoredEvent, Trace
from harness_core.trace.events import Kind


def result_facts(episode: FoundEpisode, trace: Trace) -> dict[str, str]:
    """Returns the facts by label. Those that do not apply are left out."""
    row, task, grader = episode.row, episode.task, episode.results.grading.label
    scores = {name: row[f"metric:{name}"] for name in episode.results.metrics}
    grade = ", ".join(f"{name} {score:g}" for name, score in scores.items() if score is not None)
    by_person = row["person_reason"] is not None
    facts = {
        "Outcome": ": ".join(filter(None, [row["outcome"], row["reason"]])),
        "Remedy": row["remedy"],
        "Traceback": trace.events[-1].data.get("traceback") if trace.events else None,
        "Answer": row["answer"],
        "Cites": "\n".join(map(_citation, orjson.loads(row["citations"] or "[]"))),
        "Key": task["answer"],
        "Superseded": task["superseded_answer"],
        "Grade": f"{grade}, by {'a person' if by_person else grader}"
        if row["scored"]
        else f"none: {row['missing']}",
        "Person says": row["person_reason"],
        "Grader": by_person and f"{row['grader_scores'] or 'no grade'}, by {grader}",
        "Grader says": row[GRADE_REASON],
        "Withdrawn": row["withdrawal"],
        "Artifacts": trace.events[-1].data.get("artifacts") if trace.events else None,
    }
    if row["started"]:
        facts["Used"] = counted(row["turns"], "turn")
        if row["searches"] or row["read_tokens"]:
            facts["Used"] += f", searches {row['searches']}, tokens read {row['read_tokens']:,}"
        facts["Spent"] = _spend(
            row["input_tokens"], row["cached_tokens"], row["output_tokens"], row["cost_usd"]
        )
        if row["attempts"] > 1:
            facts["Spent"] += f", over {row['attempts']} attempts; the last is shown"
    return {label: text for label, text in facts.items() if text}


def reply_spend(reply: StoredEvent) -> str:
    return _spend(reply.input_tokens, reply.cached_tokens, reply.output_tokens, reply.cost_usd)


def aside(event: StoredEvent) -> tuple[str, str] | None:
    """The label and text of an event that is in no conversation: a harness's note, or a call that failed."""
    if event.kind == "message":  # The commonest kind, and an enum's members are slow to look up.
        return None
    if event.kind == Kind.NOTE:
        return "note", " ".join(
            [event.name, *(f"{name}={_plain(value)}" for name, value in event.data.items())]
        )
    if event.kind == Kind.FAILURE or (event.kind == Kind.REPLY and "ending" in event.data):
        return "failed", f"{event.data.get('ending', event.name)}: {event.text}"
    return None


def _spend(input_tokens: int, cached_tokens: int, output_tokens: int, cost_usd: float | None) -> str:
    cached = f" ({cached_tokens:,} cached)" if cached_tokens else ""
    cost = "cost unknown" if cost_usd is None else dollars(cost_usd)
    return f"{input_tokens:,} tokens in{cached}, {output_tokens:,} out, {cost}"


def _citation(citation: dict[str, Any]) -> str:
    match citation:
        case {"source": source, "document": document, "start_line": start, "end_line": end}:
            evidence = f"{citation['evidence']} from " if "evidence" in citation else ""
            return f"{evidence}{source}: {document}, lines {start}-{end}"
    return _plain(citation)


def _plain(value: object) -> str:
    return orjson.dumps(value).decode()
