"""Writes episodes as trajectories in ATIF, the Agent Trajectory Interchange Format that Harbor reads."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson

from evaluators.analysis.joins import read_tasks
from evaluators.analysis.results import Results
from evaluators.store import Store
from evaluators.traces import Conversation, Step, StoredEvent, Trace, read_traces
from harness_core.messages import ToolCall
from harness_core.outcomes import FINAL_OUTCOMES
from harness_core.secrets import REDACTED
from harness_core.trace.events import Kind
from harness_core.urls import without_own_servers

SCHEMA_VERSION = "ATIF-v1.7"
# The columns of `episodes/` that the export needs beyond those that `Results` always has.
EXPORT_COLUMNS = ("answer", "reason")
_FILE = "trajectory.json"

Json = dict[str, Any]


def export(stores: Sequence[Store], results: Sequence[Results], folder: Path) -> Iterator[Path]:
    """Writes EPISODE_ID/trajectory.json, with its images beside it, for each finished episode."""
    questions = read_tasks(stores, ["question"])["question"].to_pylist()
    release = version("harnessgrid")
    finished: dict[int, dict[str, tuple[Results, Json]]] = defaultdict(dict)
    for each in results:
        for row in each.rows.to_pylist():
            if row["outcome"] in FINAL_OUTCOMES:
                finished[row["store"]].setdefault(row["episode_id"], (each, row))

    for index, episodes in finished.items():
        for trace in read_traces(stores[index], list(episodes)):
            each, row = episodes[trace.episode_id]
            agent = {"name": each.cell.harness, "version": release}
            question = questions[row["task"]]
            document = trajectory(trace, agent, question, row["answer"]) | {"extra": _facts(each, row)}
            place = folder / trace.episode_id
            place.mkdir(parents=True, exist_ok=True)
            for name in {name for event in trace.events for name in _images(event)}:
                shutil.copyfile(stores[index].images / name, place / name)
            text = orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()
            (place / _FILE).write_bytes(without_own_servers(text, each.cell.config, REDACTED).encode())
            yield place / _FILE


def remove_exported(stores: Sequence[Store], results: Sequence[Results], folder: Path) -> None:
    """Deletes what an earlier export wrote for these cells, so that the folder is safe to share."""
    for each in results:
        for row in each.all_rows.select(["episode_id", "store"]).to_pylist():
            if (file := folder / row["episode_id"] / _FILE).is_file():
                for path in file.parent.iterdir():
                    if path == file or (stores[row["store"]].images / path.name).is_file():
                        path.unlink()
                with suppress(OSError):  # The user may keep other files there.
                    file.parent.rmdir()


def trajectory(trace: Trace, agent: Json, question: str, answer: str | None) -> Json:
    """Builds a trajectory. If the episode has several conversations, each is embedded as a subagent's."""
    parts = [_conversation(each, agent, trace.episode_id) for each in trace.conversations]
    replies = [event for event in trace.events if event.kind == Kind.REPLY]
    if len(parts) == 1:
        return parts[0] | {"final_metrics": _totals(replies, len(parts[0]["steps"]))}
    steps: list[Json] = [{"source": "user", "message": question}]
    for number, (part, conversation) in enumerate(zip(parts, trace.conversations, strict=True), 1):
        part["trajectory_id"] = f"{trace.episode_id}-{number}"
        part["agent"]["name"] += f"/{conversation.role}"
        result = {"subagent_trajectory_ref": [{"trajectory_id": part["trajectory_id"]}]}
        steps.append(_dispatch(f"Start the {conversation.role}.") | {"observation": {"results": [result]}})
    steps.append(_dispatch(answer or ""))
    whole = _document(trace.episode_id, agent, steps, replies)
    return whole | {"subagent_trajectories": parts} if parts else whole


def _facts(results: Results, row: Json) -> Json:
    cell = results.cell
    return {
        "benchmark": cell.benchmark,
        "backbone": cell.backbone,
        **{name: row[name] for name in ("task_id", "repeat", "outcome", *EXPORT_COLUMNS)},
        "metrics": {name: row[f"metric:{name}"] for name in results.metrics},
        "grader": results.grading.label,
        **{name: row[name] for name in ("withdrawal", "person_reason") if row[name]},
        "settings": cell.settings,
        "unofficial": cell.unofficial,
        "cost_usd_of_all_attempts": row["cost_usd"],
    }


def _conversation(conversation: Conversation, agent: Json, episode_id: str) -> Json:
    steps: list[Json] = []
    callers: dict[str | None, Json] = {}
    for step in conversation.steps:
        message = step.message
        if message.speaker == "tool" and message.call_id in callers:
            results = callers[message.call_id].setdefault("observation", {"results": []})["results"]
            results.append({"source_call_id": message.call_id, "content": _content(step)})
        else:
            steps.append(_step(step))
            callers |= {call.id: steps[-1] for call in message.tool_calls}
    replies = [step.event for step in conversation.steps if step.event.kind == Kind.REPLY]
    described = dict(agent)
    if replies:
        described["model_name"] = replies[0].name
    if conversation.tools:
        described["tool_definitions"] = [
            {"type": "function", "function": tool} for tool in conversation.tools
        ]
    return _document(episode_id, described, steps, replies)


def _document(episode_id: str, agent: Json, steps: list[Json], replies: list[StoredEvent]) -> Json:
    return {
        "schema_version": SCHEMA_VERSION,
        "session_id": episode_id,
        "agent": agent,
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": _totals(replies, len(steps)),
    }


def _step(step: Step) -> Json:
    message, event = step.message, step.event
    written: Json = {
        "timestamp": datetime.fromtimestamp(event.time, UTC).isoformat(),
        "source": {"assistant": "agent", "system": "system"}.get(message.speaker, "user"),
        "message": _content(step),
    }
    if message.transient:
        written["extra"] = {"transient": True}
    if message.reasoning:
        written["reasoning_content"] = message.reasoning
    if message.tool_calls:
        written["tool_calls"] = [_call(call) for call in message.tool_calls]
    if event.kind == Kind.REPLY:
        written |= {"model_name": event.name, "llm_call_count": 1, "metrics": _metrics([event])}
    return written


def _dispatch(text: str) -> Json:
    return {"source": "agent", "message": text, "llm_call_count": 0}


def _call(call: ToolCall) -> Json:
    written: Json = {
        "tool_call_id": call.id,
        "function_name": call.name,
        "arguments": call.parsed_arguments or {},
    }
    if call.parsed_arguments is None:
        written["extra"] = {"unparsed_arguments": call.arguments}
    return written


def _content(step: Step) -> str | list[Json]:
    images = [
        {"type": "image", "source": {"media_type": f"image/{name.rpartition('.')[2]}", "path": name}}
        for name in step.images
    ]
    return [{"type": "text", "text": step.message.text}, *images] if images else step.message.text


def _images(event: StoredEvent) -> list[str]:
    return event.data.get("images", []) if event.kind == Kind.MESSAGE else []


def _metrics(replies: Sequence[StoredEvent]) -> Json:
    costs = [reply.cost_usd for reply in replies if reply.cost_usd is not None]
    return {
        "prompt_tokens": sum(reply.input_tokens for reply in replies),
        "completion_tokens": sum(reply.output_tokens for reply in replies),
        "cached_tokens": sum(reply.cached_tokens for reply in replies),
        "cost_usd": sum(costs) if len(costs) == len(replies) else None,
    }


def _totals(replies: Sequence[StoredEvent], steps: int) -> Json:
    return {f"total_{name}": value for name, value in (_metrics(replies) | {"steps": steps}).items()}
