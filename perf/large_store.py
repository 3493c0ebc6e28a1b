"""Times `score`, `leaderboard` and `compare`, each as a whole process, on a store of 100,000 episodes.

    python -m perf.large_store [--store FOLDER] [--tasks N] [--repeats N]

The plan is a real one: 5 backbones x 4 harnesses on `revisions`. No model is called: the answers are drawn
at random, and each trace is 1 to 10 turns that read passages of the corpus. `perf.page` times `view` on it.
"""

import argparse
import random
import tempfile
from pathlib import Path
from typing import Any

from harness_core.digests import digest
from harness_core.trace.events import Event, Kind
from harness_core.trace.summary import event_rows
from perf.speed.bench import HARNESSGRID, cost_of, median_cost
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid
from runner.planning.plan import PlannedCell, PlannedEpisode, make_plan
from runner.storage.files import new_part, write_rows
from runner.storage.writer import writing

# A run stores its finished episodes as it goes, so a large store has many files.
EPISODES_PER_FILE = 500
RUNS = 5
PASSAGE_CHARACTERS = 1500


def make_store(folder: Path, tasks: int, repeats: int) -> int:
    """Returns the number of episodes, none of which is graded yet."""
    overrides = (
        *("backbone=openai_compatible", "backbone.model=a,b,c,d,e", "backbone.context_window=128000"),
        *("backbone.base_url=http://127.0.0.1/v1", "harness=direct,react,longharness,longharness_no_state"),
        *(
            "benchmark.documents=240",
            "benchmark.tables=8",
            f"benchmark.questions={tasks}",
            f"repeats={repeats}",
        ),
    )
    plan = make_plan(compose_grid(ConfigSource(overrides)))
    chance = random.Random(0)
    rows = [episode_row(cell, episode, chance) for cell in plan.cells for episode in cell.episodes]
    corpus = plan.benchmarks[0].selected[0].corpus
    text = "".join(path.read_text() for _, path in corpus.files) if corpus else ""
    with writing(folder) as writer:
        writer.record_plan(plan)
        for start in range(0, len(rows), EPISODES_PER_FILE):
            part, own = new_part(), rows[start : start + EPISODES_PER_FILE]
            events = [each for row in own for each in event_rows(row["episode_id"], trace(row, text, chance))]
            write_rows(folder, "events", part, events)
            write_rows(folder, "episodes", part, own)
    return len(rows)


def episode_row(cell: PlannedCell, episode: PlannedEpisode, chance: random.Random) -> dict[str, Any]:
    key, turns = episode.item.key, chance.randint(1, 10)
    answer = chance.choice(
        [key.answer, key.answer, key.superseded_answer or "0", str(chance.randrange(9999))]
    )
    spend = {
        "input_tokens": 4000 * turns,
        "cached_tokens": 0,
        "output_tokens": 90 * turns,
        "cost_usd": turns / 1e3,
    }
    return (
        {
            "episode_id": episode.id,
            **cell.cell.labels,
            "task_id": episode.item.task.id,
            "repeat": episode.repeat,
        }
        | {"outcome": "answered", "answer": answer, "turns": turns, "tool_calls": turns, **spend}
        | {"searches": turns // 2, "read_tokens": 900 * turns, "estimated_cost_usd": 0.0, "attempts": 1}
        | {"roles": [{"role": "agent", "turns": turns, **spend}], "seconds": 2.0 * turns}
        | {"citations": "[]", "collected": "{}"}
    )


def trace(row: dict[str, Any], text: str, chance: random.Random) -> list[Event]:
    said = digest(row["episode_id"])
    events = [Event(Kind.ATTEMPT), Event(Kind.MESSAGE, name="user", key=said, text=f"Task {row['task_id']}")]
    added = [said]
    for turn in range(row["turns"]):
        start = chance.randrange(len(text) - PASSAGE_CHARACTERS)
        reply, result = digest([said, turn]), digest([turn, said])
        call = {"id": f"call_{turn}", "name": "read", "arguments": f'{{"start_line": {start}}}'}
        data = {"message": reply, "cut_off": False, "tools": "", "kept": max(2 * turn - 1, 0), "added": added}
        passage = text[start : start + PASSAGE_CHARACTERS]
        events += [
            Event(Kind.REPLY, data=data | {"tool_calls": [call], "reasoning": f"I will read from {start}."}),
            Event(Kind.MESSAGE, name="tool", key=result, text=passage, data={"call_id": call["id"]}),
        ]
        added = [reply, result]
    return [*events, Event(Kind.END, name="answered", text=row["answer"])]


def measure(store: Path) -> None:
    commands: dict[str, list[tuple[object, ...]]] = {
        "score, every episode anew": [("score", store)],
        "leaderboard": [("leaderboard", store)] * RUNS,
        "leaderboard --baseline": [("leaderboard", store, "--baseline", "harness=react")] * RUNS,
        "compare": [("compare", store, "harness=longharness", "harness=react")] * RUNS,
    }
    for name, runs in commands.items():
        cost = median_cost(cost_of([HARNESSGRID, *arguments]) for arguments in runs)
        print(f"{name:<28} {cost}, the median of {len(runs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="a new folder to keep the store in")
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = arguments.store or Path(scratch) / "store"
        print(f"{make_store(store, arguments.tasks, arguments.repeats):,} episodes")
        measure(store)


if __name__ == "__main__":
    main()
