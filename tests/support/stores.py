"""Writes a store straight from the schemas, with the results that a test wants."""

import json
from collections import defaultdict
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq

from evaluators.scoring.grader import Key, encode_key
from evaluators.store import FORMAT_FILE, Store
from harness_core.digests import digest
from harness_core.trace.events import FORMAT_VERSION
from harness_core.trace.schemas import SCHEMAS
from harness_core.trace.summary import event_rows

UNGRADED = "ungraded"
ANSWER = Key("100")


class StoreBuilder:
    def __init__(self, folder):
        self.folder = folder
        self.rows = defaultdict(list)

    def benchmark(self, name, tasks, *, metrics=("exact_match",), key=ANSWER, task=lambda number: {}):
        """`task` gives further columns for the task with a number."""
        for number in range(tasks):
            row = {"dataset_id": name, "benchmark": name, "task_id": f"t{number:03}", "key_id": "key"}
            row |= {"question": f"Question {number}?", "answer": "100", "key": encode_key(key)[0]}
            self.rows["tasks"].append(row | {"categories": {}} | task(number))
        return self.grader(name, "numeric", metrics)

    def grader(self, benchmark, label, metrics=("exact_match",)):
        used_at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=len(self.rows["graders"]))
        row = {"dataset_id": benchmark, "grader_id": label, "label": label, "metrics": list(metrics)}
        self.rows["graders"].append(row | {"settings": "{}", "used_at": used_at})
        return self

    def cell(self, harness, *repeats, benchmark="quiz", backbone="model", episode=None, **columns):
        """Each repeat lists its tasks' results.

        A result is a score, a dict of metrics, an outcome's name, `UNGRADED`, or None for not started.
        """
        settings, config = columns.pop("settings", {}), columns.pop("config", {})
        labels = {"benchmark": benchmark, "backbone": backbone, "harness": harness}
        cell_id = digest([labels, settings])
        tasks = [task for task in self.rows["tasks"] if task["dataset_id"] == benchmark]
        grader = [row for row in self.rows["graders"] if row["dataset_id"] == benchmark][-1]
        self.rows["cells"].append(
            {"cell_id": cell_id, "dataset_id": benchmark, **labels, "budget": "paper", "gated": False}
            | {"settings": json.dumps(settings), "config": json.dumps(config), "unofficial": [], "notes": []}
            | {"enforced": [key.removeprefix("budget.") for key in settings if key.startswith("budget.")]}
            | {"tasks_in_benchmark": len(tasks), **columns}
        )
        for repeat, results in enumerate(repeats):
            for task, result in zip(tasks, results, strict=False):
                ids = {"task_id": task["task_id"], "repeat": repeat}
                ids["episode_id"] = digest([cell_id, ids])
                self.rows["planned"].append({"cell_id": cell_id, **ids})
                if result is not None:
                    self._episode(labels | ids | (episode or {}), result, grader)
        return self

    def _episode(self, columns, result, grader):
        outcome = result if isinstance(result, str) and result != UNGRADED else "answered"
        spend = {"input_tokens": 1000, "cached_tokens": 0, "output_tokens": 200, "cost_usd": 0.01}
        self.rows["episodes"].append(
            {"outcome": outcome, "answer": "100" if result == 1 else "7", "turns": 4, **spend}
            | {"tool_calls": 3, "searches": 2, "read_tokens": 500, "seconds": 1.5, "attempts": 1}
            | {"estimated_cost_usd": 0.0, "roles": [{"role": "agent", "turns": 4, **spend}]}
            | {"citations": "[]", "collected": "{}", **columns}
        )
        if outcome in ("provider_error", "sandbox_error", "crashed", "interrupted"):
            return
        if result == UNGRADED:
            metrics = None
        elif isinstance(result, dict):
            metrics = result
        else:
            metrics = dict.fromkeys(grader["metrics"], 0.0 if isinstance(result, str) else float(result))
        grade = {"episode_id": columns["episode_id"], "grader_id": grader["grader_id"], "key_id": "key"}
        self.rows["grades"].append(grade | {"grade_id": digest(grade), "metrics": metrics, "cost_usd": 0.0})

    def trace(self, events, episode=-1):
        """Gives an episode, by default the last, the events of a journal."""
        self.rows["events"] += event_rows(self.rows["episodes"][episode]["episode_id"], events)
        return self

    def write(self):
        for name, schema in SCHEMAS.items():
            (self.folder / name).mkdir(parents=True, exist_ok=True)
            pq.write_table(pa.Table.from_pylist(self.rows[name], schema), self.folder / name / "all.parquet")
        (self.folder / FORMAT_FILE).write_text(str(FORMAT_VERSION))
        return Store(self.folder)
