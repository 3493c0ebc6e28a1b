"""Whole runs on real Ray."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.cli import COMMAND
from tests.support.endpoint import Error, say
from tests.support.machine import require_program
from tests.support.network import in_own_network
from tests.support.sweeps import question_number, rows, solver, start, wait_until, write_benchmark

KEY = "sk-a-key-that-must-not-leak-0123456789"


@in_own_network
def test_a_run_stays_on_loopback_leaks_no_key_and_ends_as_it_does_in_process(
    cli, overrides, tmp_path, endpoint, monkeypatch
):
    odd = {
        0: Error(400, f"bad request with {KEY}"),
        1: Error(400, "prompt is too long: 130000 tokens > 128000 maximum"),
        2: say(""),
    }
    endpoint.script = lambda body: odd.get(question_number(body)) or solver(body)
    monkeypatch.setenv("LAB_KEY", KEY)
    arguments = ["run", *overrides, "harness=direct,react,longharness", "backbone.api_key_env=LAB_KEY"]
    home, log = tmp_path / "home", tmp_path / "system-calls"
    home.mkdir()
    strace = [
        require_program("strace"),
        "-fqq",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto",
        "-o",
        log,
    ]
    done = subprocess.run(
        [*strace, COMMAND, *arguments, "executor=ray"],
        capture_output=True,
        text=True,
        env=os.environ | {"HOME": str(home)},
    )
    assert done.returncode == 1, done.stderr

    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', log.read_text()))
    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "htons(53)" not in log.read_text()
    assert not list(home.iterdir())
    assert not psutil.Process().children()
    assert endpoint.headers[0]["Authorization"] == f"Bearer {KEY}"
    store = tmp_path / "store"
    stored = [path.read_text() for path in store.rglob("*.json*")] + [
        str(rows(store, n)) for n in ("episodes", "events", "cells")
    ]
    assert KEY not in "".join([done.stdout, done.stderr, *stored])

    cli(*arguments, f"output_dir={tmp_path / 'in-process'}", status=1)
    on_ray, in_process = (
        {row["episode_id"]: (row["outcome"], row["answer"]) for row in rows(tmp_path / name)}
        for name in ("store", "in-process")
    )
    assert on_ray == in_process
    assert {outcome for outcome, _ in on_ray.values()} == {
        "answered",
        "no_answer",
        "context_overflow",
        "provider_error",
    }


@in_own_network
def test_a_cluster_finishes_the_sweep_when_one_of_its_two_nodes_is_killed(
    overrides, store, tmp_path, endpoint
):
    async def slow(body):
        await asyncio.sleep(0.3)
        return solver(body)

    def node(*arguments):
        common = ["--block", "--num-cpus=1", "--node-ip-address=10.99.0.1", "--object-store-memory=80000000"]
        command = [Path(sys.executable).with_name("ray"), "start", *common, *arguments]
        with (tmp_path / "ray.log").open("a") as log:
            return subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)

    def workers(process):
        # `process_iter` skips a process that ends while it is being read, as Ray's short-lived ones do.
        actors = {each for each in psutil.process_iter(["name"]) if "ray::_Actor" in each.info["name"]}
        return actors.intersection(psutil.Process(process.pid).children(True))

    # Ray joins no cluster on loopback, so this namespace gets an address of its own.
    subprocess.run(["ip", "address", "add", "10.99.0.1/32", "dev", "lo"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", "/mnt"], check=True)
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # Keeps the head from probing cloud metadata.
    environment = os.environ | {
        "HOME": str(tmp_path),
        "RAY_TMPDIR": "/mnt",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": "a-token-for-this-cluster-alone",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }
    endpoint.script = slow
    node("--head", "--port=6399", "--include-dashboard=false")
    wait_until(lambda: "Ray runtime started" in (tmp_path / "ray.log").read_text())
    second = node("--address=10.99.0.1:6399")
    wait_until(lambda: (tmp_path / "ray.log").read_text().count("Ray runtime started") == 2)

    cluster = ["executor=ray", "executor.address=10.99.0.1:6399", "concurrency=8"]
    run = start(
        "run", *overrides, *write_benchmark(tmp_path, 60), *cluster, log=tmp_path / "run.log", env=environment
    )
    wait_until(lambda: endpoint.replies > 80 or run.poll() is not None)
    assert workers(second), (tmp_path / "run.log").read_text()
    for process in [psutil.Process(second.pid), *psutil.Process(second.pid).children(True)]:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGKILL)
    assert run.wait() == 0, (tmp_path / "run.log").read_text()
    assert [row["outcome"] for row in rows(store)] == ["answered"] * 60
    assert len(endpoint.requests) <= 60 * 4 + 8
