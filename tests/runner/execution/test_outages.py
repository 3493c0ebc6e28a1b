import asyncio
import json
import socket
import time

from tests.support.endpoint import Error, tool_results
from tests.support.sweeps import question_number, rows, solver, write_benchmark


def test_a_backbone_that_stays_down_has_no_score_and_the_other_finishes(cli, sweep, store, endpoint):
    endpoint.script = lambda body: Error(503) if body["model"] == "down" else solver(body)
    assert "outage_seconds" in sweep("backbone.model=down,up", "backbone.outage_seconds=2", status=1).err
    board = json.loads(cli("leaderboard", store, "--format", "json").out)
    assert {row["backbone"]: row["exact_match"] for row in board} == {"down": None, "up": 0.75}


def test_an_outage_is_waited_out_and_uses_no_tries_and_no_time(sweep, store, tmp_path, endpoint):
    started = []

    def script(body):
        started.append(time.monotonic())
        return Error(503) if len(started) > 8 and started[-1] - started[8] < 3.5 else solver(body)

    endpoint.script = script
    sweep(*write_benchmark(tmp_path, 8), "backbone.tries=3", "budget.task_seconds=3.4")
    assert {row["outcome"] for row in rows(store)} == {"answered"}


def test_an_outage_of_500s_is_waited_out_with_only_two_episodes_left(sweep, store, endpoint):
    started = []

    def script(body):
        if not tool_results(body):
            return solver(body)
        started.append(time.monotonic())
        # Four tries take under five seconds.
        return Error(500) if started[-1] - started[0] < 6 else solver(body)

    endpoint.script = script
    sweep("limit=2", "backbone.tries=4")
    assert [row["outcome"] for row in rows(store)] == ["answered"] * 2


def test_a_404_from_an_endpoint_that_has_answered_is_tried_again(sweep, endpoint):
    endpoint.script = lambda body: Error(404) if len(endpoint.requests) == 2 else solver(body)
    sweep("limit=1")
    assert len(endpoint.requests) == 5


def test_a_bad_key_stops_its_backbone_at_once(sweep, tmp_path, endpoint):
    endpoint.script = lambda body: Error(401, "Incorrect API key")
    assert "is stopped: HTTP 401" in sweep(*write_benchmark(tmp_path, 200), status=1).err
    assert len(endpoint.requests) < 30


def test_a_wrong_url_stops_its_backbone(sweep):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = sweep(f"backbone.base_url=http://127.0.0.1:{unused.getsockname()[1]}/v1", status=1)
    assert "is stopped" in done.err


def test_concurrency_bounds_a_server_across_its_backbones(sweep, tmp_path, endpoint):
    in_flight, peaks = [], []

    async def script(body):
        in_flight.append(body)
        peaks.append(len(in_flight))
        await asyncio.sleep(0.2)
        in_flight.pop()
        return solver(body)

    endpoint.script = script
    sweep("harness=direct", "backbone.model=a,b", "concurrency=3")
    assert max(peaks) <= 3


def test_the_last_episodes_start_early_and_end_with_the_rest(sweep, tmp_path, endpoint):
    sweep(*write_benchmark(tmp_path, 18), "concurrency=6")
    turns = [len(tool_results(body)) for body in endpoint.requests]
    assert max(index for index, turn in enumerate(turns) if turn == 0) < turns.index(3)


def test_requests_that_always_fail_do_not_hold_up_the_others(sweep, store, tmp_path, endpoint):
    endpoint.script = lambda body: Error(500) if question_number(body) % 4 == 0 else solver(body)
    sweep(*write_benchmark(tmp_path, 40), "backbone.tries=2", "backbone.outage_seconds=4", status=1)
    assert sum(row["outcome"] == "answered" for row in rows(store)) == 30


def test_requests_that_were_refused_before_do_not_stop_new_work(sweep, store, tmp_path, endpoint):
    questions = write_benchmark(tmp_path, 30)
    endpoint.script = lambda body: Error(400)
    sweep(*questions, "limit=10", status=1)
    refused = set(map(question_number, endpoint.requests))
    endpoint.script = lambda body: Error(400) if question_number(body) in refused else solver(body)
    sweep(*questions, "concurrency=1", status=1)
    assert sum(row["outcome"] == "answered" for row in rows(store)) == 30 - len(refused)
