"""Records what `drop` and `grade` decide. Each decision is a new file, so it is safe during a run."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import pyarrow.compute as pc

from evaluators.store import Store
from harness_core.errors import BadInput
from harness_core.secrets import keep_environment_secret, redact
from runner.storage.files import DRAFTS, new_part, write_rows


def record_decision(
    store: Store, name: str, episode_ids: Sequence[str], reason: str | None, *, undone: bool, **columns: Any
) -> None:
    """`name` is the data set: `withdrawals` or `person_grades`."""
    reason = (reason or "").encode(errors="replace").decode().strip()  # Arrow takes only valid UTF-8.
    if not (reason or undone):
        raise BadInput("Say why with --reason TEXT. Every table that this affects will give the reason.")
    keep_environment_secret()
    decision = {
        "decision_id": uuid.uuid4().hex,
        # Decisions are ordered by this number and not by time, since a clock may be wrong.
        "number": (pc.max(store.table(name, ["number"])["number"]).as_py() or 0) + 1,
        "reason": redact(reason),
        "undone": undone,
        "decided_at": datetime.now(UTC),
    }
    (store.folder / DRAFTS).mkdir(exist_ok=True)
    rows = [{"episode_id": episode_id, **decision, **columns} for episode_id in episode_ids]
    write_rows(store.folder, name, new_part(), rows)
