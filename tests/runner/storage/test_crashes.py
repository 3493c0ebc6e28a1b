import errno
import itertools
import json

import filelock
import pytest

from harness_core.trace.journal import Journal
from runner.storage import files, shelf, writer
from tests.support.sweeps import rows


def assert_whole(cli, store, endpoint, most_replies=16):
    assert [(row["outcome"], row["turns"]) for row in rows(store)] == [("answered", 4)] * 4
    replies = [(row["episode_id"], row["turn"]) for row in rows(store, "events") if row["kind"] == "reply"]
    assert len(replies) == len(set(replies)) == 16
    assert len(rows(store, "grades")) == 4
    assert 16 <= endpoint.replies <= most_replies
    assert json.loads(cli("leaderboard", store, "--format", "json").out)[0]["exact_match"] == 0.75


def failing_at(count, function):
    calls = itertools.count()

    def wrapper(*arguments):
        if next(calls) >= count:
            raise OSError(errno.ENOSPC, "No space left on device")
        return function(*arguments)

    return wrapper


@pytest.mark.parametrize("count", range(7))
def test_a_disk_that_fills_at_any_parquet_write_loses_nothing(
    cli, sweep, store, endpoint, monkeypatch, count
):
    with monkeypatch.context() as patch:
        write_rows = failing_at(count, shelf.write_rows)
        patch.setattr(shelf, "write_rows", write_rows)
        patch.setattr(writer, "write_rows", write_rows)
        patch.setattr(files, "write_rows", write_rows)
        assert "No space left" in sweep(status=1).err
    sweep()
    assert_whole(cli, store, endpoint)


def test_a_journal_that_cannot_be_written_stops_the_spending(cli, sweep, store, endpoint, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", failing_at(30, Journal.append))
        assert "No space left" in sweep(status=1).err
    assert endpoint.replies < 16
    sweep()
    assert_whole(cli, store, endpoint, most_replies=20)


def test_a_crash_before_a_stored_journal_is_deleted_stores_nothing_twice(
    cli, sweep, store, endpoint, monkeypatch
):
    unlink = shelf.Path.unlink
    with monkeypatch.context() as patch:
        patch.setattr(
            shelf.Path, "unlink", lambda path, **options: path.suffix == ".jsonl" or unlink(path, **options)
        )
        sweep()
    assert len(list(store.glob("journals/episodes/*"))) == 4
    sweep()
    assert_whole(cli, store, endpoint)
    assert not list(store.glob("journals/episodes/*"))


def test_a_second_run_on_a_store_is_refused(sweep, store, endpoint):
    with filelock.FileLock(store / ".lock"):
        assert "Another run" in sweep(status=2).err
    assert not endpoint.requests


def test_a_folder_of_the_users_is_not_taken_for_a_store(sweep, store):
    (store / "events").mkdir(parents=True)
    assert "not a store" in sweep(status=2).err
