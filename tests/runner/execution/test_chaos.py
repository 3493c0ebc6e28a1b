"""Faults and kills at random moments change no answer, and repeat only the calls in flight.

HARNESSGRID_CHAOS=full runs the long version: 501 episodes and twenty kills.
"""

import asyncio
import itertools
import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.support.endpoint import Error
from tests.support.network import in_own_network
from tests.support.sweeps import rows, solver, start, wait_until, write_benchmark

QUESTIONS, KILLS = (167, 20) if os.environ.get("HARNESSGRID_CHAOS") == "full" else (20, 3)
HARNESSES = "react,longharness,longharness_verified"
CAPACITY, CONCURRENCY = 6, 8


class Unreliable:
    def __init__(self):
        self.chance = random.Random(0)
        self.in_flight = 0
        self.served = Counter()

    async def __call__(self, body):
        if self.in_flight >= CAPACITY:
            return Error(429, headers={"Retry-After": "0.2"})
        if (luck := self.chance.random()) < 0.1:
            return Error(self.chance.choice([500, 502, 503]))
        self.in_flight += 1
        try:
            await asyncio.sleep(600 if luck > 0.99 else self.chance.uniform(0.05, 0.2))
        finally:
            self.in_flight -= 1
        self.served[json.dumps(body, sort_keys=True)] += 1
        return solver(body)


def kill(run, how):
    """Returns whether the driver lives on."""
    children = psutil.Process(run.pid).children(recursive=True)
    if how == "worker":
        next(child for child in children if child.name().startswith("ray::_Actor")).kill()
        return True
    if how == "interrupt":
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait() == 130
    else:
        run.kill()
        run.wait()
    return False


def results(cli, store):
    board = json.loads(cli("leaderboard", store, "--format", "json").out)
    answers = {row["episode_id"]: (row["outcome"], row["answer"], row["turns"]) for row in rows(store)}
    assert len(answers) == len(rows(store)) == QUESTIONS * 3
    return answers, [(row["harness"], row["exact_match"], row["scored"]) for row in board]


@pytest.mark.timeout(3000)
@in_own_network
def test_chaos(cli, overrides, store, tmp_path, endpoint):
    prices = ["backbone.price.input=1", "backbone.price.output=1", "backbone.max_output_tokens=50"]
    sweep = ["run", *overrides, *write_benchmark(tmp_path, QUESTIONS), f"harness={HARNESSES}", *prices]
    cli(*sweep, f"output_dir={tmp_path / 'calm'}")
    calls = endpoint.replies
    endpoint.script = unreliable = Unreliable()
    endpoint.input_tokens = endpoint.output_tokens = 0
    sweep += ["executor=ray", "executor.workers=2", f"concurrency={CONCURRENCY}", "backbone.call_seconds=4"]

    log, chance, run = tmp_path / "run.log", random.Random(1), None
    span = int(calls * 0.8) // KILLS
    for _, how in zip(range(KILLS), itertools.cycle(["driver", "worker", "interrupt"])):
        run = run or start(*sweep, log=log, start_new_session=True)
        moment = len(unreliable.served) + chance.randrange(span // 2, span)
        wait_until(lambda: len(unreliable.served) >= moment or run.poll() is not None)  # noqa: B023
        time.sleep(chance.uniform(0, 0.1))
        assert run.poll() is None, log.read_text()
        if not kill(run, how):
            run = None
            time.sleep(1.5)
            requests = len(endpoint.requests)
            time.sleep(0.5)
            assert len(endpoint.requests) == requests, "something still spends"
    run = run or start(*sweep, log=log, start_new_session=True)
    assert run.wait() == 0, log.read_text()
    assert "Traceback" not in log.read_text()

    assert results(cli, store) == results(cli, tmp_path / "calm")
    repeated = unreliable.served.total() - calls
    cut = [row for row in rows(store, "events") if row["kind"] == "request" or row["name"] == "stopped"]
    in_flight_at_kills = len(cut)
    print(
        f"{QUESTIONS * 3} episodes, {KILLS} kills, "
        f"{in_flight_at_kills} calls in flight at them, {repeated} served twice"
    )
    assert len(unreliable.served) == calls
    assert repeated <= in_flight_at_kills <= KILLS * CONCURRENCY
    billed = (endpoint.input_tokens + endpoint.output_tokens) / 1e6
    assert round(sum(row["cost_usd"] for row in rows(store)) - billed, 9) >= 0
    wait_until(lambda: not any(is_ray(process) for process in psutil.process_iter()), seconds=90)


def is_ray(process):
    with suppress(psutil.Error):
        return any("/ray/" in word or word.startswith("ray::") for word in process.cmdline())
