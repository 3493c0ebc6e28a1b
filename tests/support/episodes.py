"""One episode against a scripted endpoint, with the real model layer and journal but no runner."""

import itertools
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness_core.backbones.backbone import OpenAICompatible
from harness_core.backbones.client import ModelClient
from harness_core.backbones.gate import Permit
from harness_core.budget import Budget
from harness_core.episode import Attempt, Episode
from harness_core.task import Task
from harness_core.trace.journal import Journal, parse_journal
from harness_core.trace.recorder import Recorder

PAPER_BUDGET = Budget(turns=200, searches=60, read_tokens=1_000_000)
QUESTION = Task("q1", "What was the figure?", "Give the bare number.")


class OpenGate:
    def __init__(self):
        self.reports = []
        self._tickets = itertools.count()

    async def admit(self, reserve):
        return Permit(next(self._tickets))

    def report(self, report):
        self.reports.append(report)


def backbone_at(endpoint, **settings):
    return OpenAICompatible(**{"name": "scripted", "model": "scripted", "base_url": endpoint.url, **settings})


@contextmanager
def open_episode(folder, backbone, *, task=QUESTION, budget=PAPER_BUDGET, others=(), resume=False, **world):
    """`world` is `corpus`, `sandbox` or `ask_user`. `others` are further backbones that roles call."""
    with ExitStack() as stack:
        journal = stack.enter_context(Journal(folder / "journal.jsonl"))
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        if not (resume and journal.continue_attempt()):
            journal.start_attempt({"episode_id": "test"})
        connections = {}
        for each in (backbone, *others):
            each.prepare_worker()
            connections[each.endpoint] = stack.enter_context(each.serving())
        client = ModelClient(OpenGate(), connections, journal)
        attempt = Attempt(client, Recorder(journal, folder / "images"), Path(scratch), budget.total_tokens)
        yield Episode(task, backbone, budget, attempt, **world)


def journal_events(folder):
    return parse_journal((folder / "journal.jsonl").read_bytes())[0]
