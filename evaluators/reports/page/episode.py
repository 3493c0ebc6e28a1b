"""One episode as the page shows it: its facts, its evidence, its rounds and its turns."""

import base64
import io
from bisect import bisect_right
from dataclasses import asdict, dataclass
from typing import Any

from evaluators.reports.episode_facts import aside, reply_spend, result_facts
from evaluators.reports.lookup import FoundEpisode
from evaluators.store import Store
from evaluators.traces import Conversation, EvidenceLife, Trace
from harness_core.sandboxes.output import shortened

Json = dict[str, Any]
# These facts reveal nothing of a task's content, so they may be shown for a gated benchmark.
_OPEN_FACTS = ("Grade", "Person says", "Grader", "Withdrawn", "Used", "Spent")


@dataclass(frozen=True)
class EpisodeWriter:
    store: Store
    # A report must stay small enough to share, so it cuts long messages and shrinks screenshots.
    most_bytes: int | None = None
    most_pixels: int = 1920

    def written(self, episode: FoundEpisode, trace: Trace) -> Json:
        facts = {"Question": episode.task["question"], **result_facts(episode, trace)}
        return {
            "facts": {label: self._bounded(text) for label, text in facts.items()},
            "evidence": [_evidence(life) for life in trace.evidence],
            "rounds": [
                {"role": note.role, "name": note.name, "data": note.data}
                for note in trace.notes
                if isinstance(note.data.get("round"), int)
            ],
            "blocks": self._blocks(trace),
        }

    def _blocks(self, trace: Trace) -> list[Json]:
        """Returns the trace in blocks: a conversation's opening prompts, or a reply with its results."""
        blocks = [block for conversation in trace.conversations for block in self._turns(conversation)]
        blocks.sort(key=lambda block: block["sequence"])
        starts = [block["sequence"] for block in blocks]
        early: list[Json] = []
        for event in trace.events:
            if (found := aside(event)) and not isinstance(event.data.get("round"), int):
                place = bisect_right(starts, event.sequence)
                parts = blocks[place - 1]["parts"] if place else early
                parts.append({"kind": found[0], "label": found[0], "text": self._bounded(found[1])})
        return [{"role": "", "turn": None, "parts": early}] * bool(early) + blocks

    def _turns(self, conversation: Conversation) -> list[Json]:
        blocks: list[Json] = []
        tool_names: dict[str | None, str] = {}
        for step in conversation.steps:
            # The stored event is read directly, since building a `Message` would double the time.
            speaker, text, data = step.speaker, step.event.text, step.event.data
            if speaker == "assistant" or not blocks:
                blocks.append(
                    {"role": conversation.role, "turn": None, "sequence": step.sequence, "parts": []}
                )
            if speaker == "assistant":
                blocks[-1].update(
                    turn=step.turn, spend=reply_spend(step.event), cutOff=bool(data.get("cut_off"))
                )
                calls = data.get("tool_calls", ())
                tool_names = {call["id"]: call["name"] for call in calls}
                parts = [("reasoning", "reasoning", data.get("reasoning", "")), ("reply", "says", text)]
                parts = [part for part in parts if part[2]]
                parts += [("call", call["name"], call["arguments"]) for call in calls]
            elif call_id := data.get("call_id"):
                parts = [("result", f"result of {tool_names.get(call_id, 'a call')}", text)]
            else:
                parts = [("prompt", "state" if data.get("transient") else speaker, text)]
            own = blocks[-1]["parts"]
            for kind, label, text in parts:
                own.append({"kind": kind, "label": label, "text": self._bounded(text)})
            if "images" in data and own:
                own[-1]["pictures"] = list(filter(None, map(self._picture, step.images)))
        return blocks

    def _bounded(self, text: str) -> str:
        is_short = self.most_bytes is None or 4 * len(text) <= self.most_bytes
        return text if is_short else shortened(text, self.most_bytes or 0)

    def _picture(self, name: str) -> str | None:
        from PIL import Image

        output = io.BytesIO()
        try:
            with Image.open(self.store.images / name) as picture:
                picture.thumbnail((self.most_pixels, self.most_pixels))
                picture.convert("RGB").save(output, "JPEG", quality=60)
        except (OSError, Image.DecompressionBombError):
            # Pictures are large, so a copy of a store often comes without them.
            return None
        return base64.b64encode(output.getvalue()).decode()


def withheld(episode: FoundEpisode) -> Json:
    """Returns only what may be shared of a gated benchmark's episode."""
    facts = result_facts(episode, Trace(episode.id, []))
    shown = {"Outcome": episode.row["outcome"]} | {label: facts.get(label) for label in _OPEN_FACTS}
    return {"facts": shown, "evidence": [], "rounds": [], "blocks": []}


def _evidence(life: EvidenceLife) -> Json:
    checked: Json = {name: str(life.record[name]) for name in ("quote", "value") if name in life.record}
    return {"id": life.id, "fact": life.fact, **checked, "happenings": list(map(asdict, life.happenings))}
