"""Times each feature as a whole process, at a usual size and at ten times that."""

import sys
from pathlib import Path

from perf.speed.bench import HARNESSGRID, Bench, Command, Cost, cost_of
from perf.speed.corpus import QUERY

_TWO_CELLS = _A, _B = "budget.searches=40", "budget.searches=50"
_SWEPT = "budget.searches=40,50"


def features(bench: Bench) -> None:
    """On a sweep of two cells, with 200 and with 2,000 episodes of ten turns."""
    _print_side_by_side([_features(bench, bench.scaled(tasks)) for tasks in (100, 1000)])


def planning(bench: Bench) -> None:
    """Large plans, with an empty cache."""
    _print_side_by_side([_plans(bench, size * bench.scale) for size in (1, 10)])


def _features(bench: Bench, tasks: int) -> dict[str, Cost]:
    store = bench.new_path()
    with bench.endpoint(turns=10):
        sweep = bench.sweep(tasks, _SWEPT, store=store)
        commands: dict[str, Command] = {
            "run": [HARNESSGRID, "run", *sweep],
            "run, in Python": _python(f"run(*{bench.sweep(tasks, _SWEPT)!r})"),
            "run race=true": bench.ours(tasks, _SWEPT, "race=true"),
            "run with nothing left to do": [HARNESSGRID, "run", *sweep],
            "run with nothing left to do, in Python": _python(f"run(*{sweep!r})"),
            "plan": [HARNESSGRID, "plan", *sweep],
            "search": [HARNESSGRID, "search", QUERY, *bench.sweep(tasks)],
            **_store_commands(bench, store),
        }
        return {name: cost_of(command) for name, command in commands.items()}


def _store_commands(bench: Bench, store: Path) -> dict[str, Command]:
    episode, results = ["0", _A], f"load({str(store)!r})"
    arguments = {
        "leaderboard": [],
        "compare": _TWO_CELLS,
        "show": episode,
        "replay": episode,
        "report": ["--output", bench.new_path(".html")],
        "export": ["--output", bench.new_path()],
        "bundle": [bench.new_path()],
        "score": ["benchmark.grader=text"],
        "grade": [*episode, "--score=1", "--reason=timing"],
        "drop": [*episode, "--reason=timing"],
    }
    calls = {
        "leaderboard": f"{results}.leaderboard()",
        "compare": f"{results}.compare({_A!r}, {_B!r})",
        "episodes": f"{results}.episodes()",
        "events": f"{results}.events()",
        "bundle": f"{results}.bundle({str(bench.new_path())!r})",
        "score": f"score({str(store)!r}, 'benchmark.grader=officeqa')",
    }
    return {name: [HARNESSGRID, name, store, *own] for name, own in arguments.items()} | {
        f"{name}, in Python": _python(call) for name, call in calls.items()
    }


def _plans(bench: Bench, size: float) -> dict[str, Cost]:
    def times(count: int) -> int:
        return max(1, round(count * size))

    store = f"output_dir={bench.new_path()}"
    grid = ["backbone=glm_5_3_flash,qwen3_8_flash", "harness=glob(longharness_*,exclude=*verified)"]
    plans = {
        "50 and 500 cells": [store, *grid, f"budget.turns=range(10,{10 + times(5)})"],
        "10,000 and 100,000 questions in a CSV file": bench.sweep(times(10_000)),
        "errata, 90 and 900 questions": [store, "benchmark=errata", f"benchmark.questions={times(90)}"],
    }
    return {f"plan of {name}": cost_of(bench.with_empty_cache("plan", *own)) for name, own in plans.items()}


def _python(call: str) -> Command:
    return [sys.executable, "-c", f"import harnessgrid; harnessgrid.{call}"]


def _print_side_by_side(columns: list[dict[str, Cost]]) -> None:
    print(f"{'':<52}{'Usual':<30}Ten times that")
    for name in columns[0]:
        print(f"{name:<52}" + "".join(f"{column[name]!s:<30}" for column in columns).rstrip())
