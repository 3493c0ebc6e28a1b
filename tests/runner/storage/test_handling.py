"""People move, copy and duplicate a store's files. No trace is lost, and no table goes wrong."""

import os
import random
import shutil
from contextlib import contextmanager
from datetime import datetime, timedelta

import pyarrow.parquet as pq
import pytest

from evaluators.benchmarks.benchmark import Benchmark, Collected
from evaluators.scoring.grader import Grade, Grader
from evaluators.store import Store
from evaluators.traces import read_traces
from runner.cli.main import main
from runner.storage import writer
from tests.support.cli import harnessgrid, leaderboard
from tests.support.endpoint import Endpoint, Error, say, tool_results
from tests.support.sweeps import question_number, rows, solver, write_benchmark

PRICED = ["backbone.price.input=100", "backbone.price.output=100", "backbone.max_output_tokens=100"]
APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X"


def billed(endpoint):
    return (endpoint.input_tokens + endpoint.output_tokens) * 100 / 1e6


def spend(store):
    with writer.writing(store) as opened:
        return opened.total_spend()


def scores(store):
    return {row["harness"]: (row["exact_match"], row["scored"]) for row in leaderboard(store)}


@contextmanager
def away(path, place):
    path.rename(place)
    yield
    place.replace(path)


@pytest.mark.parametrize("pattern", ["episodes", "episodes/*"])
def test_score_deletes_no_trace_while_its_rows_are_away(cli, sweep, store, tmp_path, pattern):
    sweep()
    events = rows(store, "events")
    with away(next(store.glob(pattern)), tmp_path / "away"):
        main(["score", str(store)])
    assert rows(store, "events") == events
    assert len(rows(store)) == 4
    assert scores(store) == {"react": (0.75, 4)}


@pytest.mark.parametrize("pattern", ["episodes", "episodes/*"])
def test_lost_episodes_are_rebuilt_and_not_paid_for_again(sweep, store, tmp_path, endpoint, pattern):
    sweep(*PRICED)
    before = rows(store)
    next(store.glob(pattern)).rename(tmp_path / "lost")
    assert "Rebuilt episodes/part-" in sweep(*PRICED).err
    assert (rows(store), endpoint.replies) == (before, 16)


def test_old_grades_do_not_attach_to_new_answers(cli, sweep, store, endpoint):
    sweep(*PRICED, "harness=direct")
    cli("grade", store, rows(store)[0]["episode_id"], "--score", "1", "--reason", "it is right")
    for name in ("episodes", "events"):
        shutil.rmtree(store / name)
    endpoint.script = lambda body: say("7")
    sweep(*PRICED, "harness=direct")
    assert scores(store) == {"direct": (0.0, 4)}
    assert {trace.events[-1].text for trace in read_traces(Store(store))} == {"7"}


@pytest.mark.parametrize("order", [("early", "late"), ("late", "early")])
def test_merged_stores_keep_the_artifacts_of_the_result_that_counts(cli, sweep, tmp_path, monkeypatch, order):
    async def collect(self, item, episode, phase, earlier, artifacts):
        artifacts.mkdir(parents=True)
        for file in ("log", name):
            (artifacts / file).write_text(name)
        return Collected()

    monkeypatch.setattr(Benchmark, "collect", collect)
    for name in ("early", "late"):
        sweep("harness=direct", "limit=1", f"output_dir={tmp_path / name}")
    source, target = (tmp_path / name for name in order)
    shutil.copytree(source, target, dirs_exist_ok=True)
    assert sorted(path.read_text() for path in target.glob("artifacts/*/log")) == ["early", "late"]
    graded = []

    class Reader(Grader):
        def grade(self, submission):
            graded.append({path.name: path.read_text() for path in submission.artifacts.iterdir()})
            return Grade({"accuracy": 1})

    monkeypatch.setattr(Benchmark, "chosen_grader", lambda self: Reader())
    cli("score", target)
    assert graded == [{"log": "early", "early": "early"}]


def test_a_store_copied_into_another_keeps_the_cells_of_both(sweep, store, tmp_path, endpoint):
    sweep()
    sweep("harness=direct", f"output_dir={tmp_path / 'other'}")
    shutil.copytree(tmp_path / "other", store, dirs_exist_ok=True)
    assert scores(store) == {"react": (0.75, 4), "direct": (0.75, 4)}
    sweep("harness=react,direct")
    assert endpoint.replies == 20
    assert [len(rows(store, name)) for name in ("cells", "tasks", "graders")] == [2, 4, 1]


def test_a_duplicated_part_counts_once_against_the_cap(sweep, store, endpoint):
    sweep(*PRICED, "limit=3")
    for part in list(store.glob("episodes/*")):
        shutil.copy(part, part.with_stem(f"{part.stem} copy"))
    sweep(*PRICED, f"max_cost_usd={billed(endpoint) * 1.95}")
    assert len(rows(store)) == 4


def test_the_files_that_macos_adds_stop_no_command(cli, sweep, store, endpoint):
    endpoint.script = lambda body: Error(400) if question_number(body) == 1 else solver(body)
    sweep(status=1)
    for path in list(store.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(APPLE_DOUBLE)
    endpoint.script = solver
    sweep()
    for command in ("score", "leaderboard", "export", "report"):
        cli(command, store)
    assert {path.read_bytes() for path in store.rglob("._*")} == {APPLE_DOUBLE}


def test_a_clock_that_was_once_fast_does_not_choose_the_grader(cli, sweep, store, monkeypatch):
    class Fast(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(hours=1)

    with monkeypatch.context() as patch:
        patch.setattr(writer, "datetime", Fast)
        sweep()
    assert leaderboard(store)[0]["accuracy"] is None
    cli("score", store, "benchmark.grader=text")
    assert leaderboard(store)[0]["accuracy"] == 0.75


def test_a_deleted_journal_takes_no_spend_and_no_trace_with_it(sweep, store, endpoint):
    endpoint.script = lambda body: Error(400) if len(body["messages"]) > 3 else solver(body)
    sweep(*PRICED, "limit=1", status=1)
    shutil.rmtree(store / "journals")
    endpoint.script = solver
    sweep(*PRICED, "limit=1")
    assert spend(store) == pytest.approx(billed(endpoint))
    assert sum(row["kind"] == "reply" for row in rows(store, "displaced/events")) == 1


def test_an_older_copy_of_a_journal_takes_no_spend_with_it(sweep, store, tmp_path, endpoint):
    for turns in (1, 3):
        endpoint.script = lambda body, turns=turns: (
            Error(400) if len(tool_results(body)) == turns else solver(body)
        )
        sweep(*PRICED, "limit=1", status=1)
        if turns == 1:
            shutil.copytree(store, tmp_path / "backup")
    replies = stored_replies(store)
    shutil.copytree(tmp_path / "backup", store, dirs_exist_ok=True)
    assert spend(store) >= billed(endpoint)
    assert stored_replies(store) == replies


@pytest.fixture(scope="module")
def two_stores(tmp_path_factory):
    """Both ran `direct`, and the first did so earlier, with other answers. Each has an unfinished episode."""
    folder = tmp_path_factory.mktemp("stores")
    first, second = folder / "first", folder / "second"

    def fails_on(number, script):
        def reply(body):
            is_late = len(body["messages"]) > 3
            return Error(400) if question_number(body) == number and is_late else script(body)

        return reply

    with Endpoint() as endpoint:
        common = ["run", "executor=local", *endpoint.overrides, *write_benchmark(folder, 4), *PRICED]

        def run(store, script, *overrides, status=0):
            endpoint.script = script
            harnessgrid(*common, f"output_dir={store}", *overrides, here=True, status=status)

        run(first, solver, "harness=direct", "limit=2")
        run(first, solver, "harness=direct")
        run(first, fails_on(1, solver), "harness=react", status=1)
        run(second, lambda body: say("7"), "harness=direct")
        run(second, fails_on(2, solver), "harness=longharness", status=1)
        dropped = next(
            row for row in rows(second) if (row["harness"], row["task_id"]) == ("longharness", "q3")
        )
        harnessgrid("drop", second, dropped["episode_id"], "--reason", "a test", here=True)
        regraded = next(row for row in rows(first) if (row["harness"], row["task_id"]) == ("react", "q0"))
        harnessgrid("grade", first, regraded["episode_id"], "--score", "1", "--reason", "a test", here=True)
    return first, second, billed(endpoint)


def stored_replies(*stores):
    files = [path for store in stores for path in store.glob("**/events/[!.]*.parquet")]
    events = [row for path in files for row in pq.read_table(path).to_pylist()]
    return {(row["episode_id"], row["time"]) for row in events if row["kind"] == "reply"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("HARNESSGRID_SEEDS", 6))))
def test_any_moving_copying_and_duplicating_loses_nothing(two_stores, tmp_path, capsys, seed):
    *originals, total = two_stores
    chance, store = random.Random(seed), tmp_path / "store"
    chance.shuffle(originals)
    shutil.copytree(originals[0], store)

    def any_file():
        return chance.choice(sorted([*store.glob("*/[!.]*.parquet"), *store.glob("journals/*/[!.]*")]))

    def copy_name(path):
        pattern = chance.choice(["{} copy", "{} (1)", "{}_2", "Copy of {}"])
        return path.with_stem(pattern.format(path.stem))

    def score():
        assert main(["score", str(store)]) in (0, 1, 2)

    def duplicate():
        shutil.copy(path := any_file(), copy_name(path))

    def rename():
        (path := any_file()).replace(copy_name(path))

    def litter():
        (path := any_file()).with_name(f"._{path.name}").write_bytes(APPLE_DOUBLE)

    def move_for_a_moment():
        with away(any_file(), tmp_path / "away"):
            score()

    def copy_in():
        shutil.copytree(chance.choice(originals), store, dirs_exist_ok=True)

    def merge():
        shutil.copytree(originals[1], store, dirs_exist_ok=True)

    steps = [merge, *chance.choices([score, duplicate, rename, litter, move_for_a_moment, copy_in], k=10)]
    chance.shuffle(steps)
    for step in steps:
        step()

    for is_tidied in (False, True):
        assert scores(store) == {"direct": (0.75, 4), "react": (1.0, 3), "longharness": (0.5, 2)}
        assert stored_replies(store) == stored_replies(*originals)
        answers = Store(store).table("episodes", ["episode_id", "answer"]).to_pylist()
        traced = {trace.episode_id: trace.events[-1].text or None for trace in read_traces(Store(store))}
        assert traced == {row["episode_id"]: row["answer"] for row in answers}
        assert Store(store).table("events", ["kind"])["kind"].to_pylist().count("end") == 12
        assert spend(store) == pytest.approx(total)
        if is_tidied:
            assert len(rows(store)) == 12
    assert "Traceback" not in capsys.readouterr().err


def test_an_unfinished_episode_keeps_its_trace_and_spend_without_its_row_and_journal(sweep, store, endpoint):
    endpoint.script = lambda body: Error(400) if len(body["messages"]) > 3 else solver(body)
    sweep(*PRICED, "limit=1", status=1)
    for name in ("journals", "episodes"):
        shutil.rmtree(store / name)
    endpoint.script = solver
    sweep(*PRICED, "limit=1")
    assert spend(store) == pytest.approx(billed(endpoint))
    assert sum(row["kind"] == "reply" for row in rows(store, "displaced/events")) == 1
