"""One function for each row of the benchmark, which prints what it measured."""

import itertools
import shutil
import subprocess
import sys

from perf.speed.bench import Bench, Cost, cost_of, median_cost
from perf.speed.corpus import QUERY
from perf.speed.features import features, planning

_LATENCY = {"latency": 2, "sigma": 0.5}
_MEAN_LATENCY_SECONDS = 2.27


def throughput(bench: Bench) -> None:
    episodes, costs = bench.scaled(256), []
    for name, command in bench.sides.items():
        with bench.endpoint(turns=30) as tally:
            cost, seen = cost_of(command(episodes)), tally()
        if seen.answered != episodes * 30:
            sys.exit(f"{name} made {seen.answered} calls, not {episodes * 30}.")
        costs.append(cost)
        print(
            f"{episodes} episodes x 30 turns, {name}: {cost}, {seen.streamed} of {seen.answered} calls "
            f"streamed, {seen.request_bytes / seen.answered / 1000:.0f} kB a request"
        )
    _print_ratio(costs)


def latency(bench: Bench) -> None:
    with bench.endpoint(turns=2):
        # The first round is left out, since it compiles the peer's modules.
        rounds = [[cost_of(side(1)) for side in bench.sides.values()] for _ in range(1 + bench.scaled(5))][1:]
    costs = [median_cost(column) for column in zip(*rounds, strict=True)]
    for name, cost in zip(bench.sides, costs, strict=True):
        print(f"One episode of two turns, {name}: {cost}")
    _print_ratio(costs)


def tokens(bench: Bench) -> None:
    """The same run is made with and without 4,000 tokens in each reply."""
    episodes = bench.scaled(32)
    without, _ = bench.run(episodes, turns=10)
    cost, seen = bench.run(episodes, turns=10, tokens=4000)
    milliseconds = (cost.cpu_seconds - without.cpu_seconds) * 1000 / (seen.answered * 4)
    print(f"1,000 streamed tokens that arrive at once: {milliseconds:.1f} ms of CPU")


def streams(bench: Bench) -> None:
    episodes = bench.scaled(256)
    cost, seen = bench.run(episodes, turns=4, tokens=500, token_seconds=0.02)
    share = seen.scripted_seconds / episodes / seen.span_seconds
    print(
        f"{seen.most_in_flight} streams of 50 tokens a second: {share:.1%} of the ideal rate, "
        f"on {cost.cpu_seconds / cost.seconds:.2f} cores, {cost}"
    )


def reads(bench: Bench) -> None:
    episodes, costs = bench.scaled(100), []
    for name, program in bench.releases.items():
        bench.run(1, program=program, turns=2)  # Each release builds its own index.
        cost, seen = bench.run(episodes, program=program, turns=16, read_from=bench.corpus)
        costs.append(cost)
        print(f"{episodes} episodes of 15 long reads, {name}: {cost}, {seen.request_bytes / 1e6:.0f} MB sent")
    _print_ratio(costs)


def capacity(bench: Bench) -> None:
    """There is work for two minutes. The ideal rate keeps the endpoint full until the last reply."""
    for limit in (8, 24, 200):
        episodes = bench.scaled(120 * limit / _MEAN_LATENCY_SECONDS / 5)
        for name, command in (bench.sides if limit == 24 else {"harnessgrid": bench.ours}).items():
            with bench.endpoint(turns=5, capacity=limit, **_LATENCY) as tally:
                cost_of(command(episodes))
                seen = tally()
            print(
                f"Capacity {limit}, {name}: {seen.scripted_seconds / limit / seen.span_seconds:.1%} of the "
                f"ideal rate, {seen.refused / (seen.refused + seen.answered):.1%} refused"
            )


def indexing(bench: Bench) -> None:
    """Each side builds and saves an index, and answers one query."""
    sides = {"harnessgrid": bench.with_empty_cache("search", QUERY, *bench.sweep(1))}
    if bench.peer_python:
        sides["bm25s"] = bench.peer_script("bm25s_peer.py", bench.corpus, bench.new_path(), QUERY)
    costs = [cost_of(command) for command in sides.values()]
    for name, cost in zip(sides, costs, strict=True):
        print(f"Indexing, {name}: {cost}")
    _print_ratio(costs)


def documents(bench: Bench) -> None:
    """One short episode with an empty cache, so nearly all of the time goes to converting and indexing."""
    if not bench.documents:
        print("The row `documents` is left out, since it needs --documents.")
        return
    for name, program in bench.releases.items():
        with bench.endpoint(turns=2):
            sweep = bench.sweep(1, f"benchmark.corpus={bench.documents}")
            cost = cost_of(bench.with_empty_cache("run", *sweep, program=program))
        print(f"Converting and indexing, {name}: {cost}")


def executors(bench: Bench) -> None:
    """Shows how many episodes it takes for Ray to make up for its start."""
    for episodes, executor in itertools.product(map(bench.scaled, (64, 256)), ("local", "ray")):
        cost, _ = bench.run(episodes, f"executor={executor}", turns=30)
        print(f"{episodes} episodes x 30 turns, executor={executor}: {cost}")


def turns(bench: Bench) -> None:
    harnesses = ("react", "longharness", "longharness_verified")
    for harness, count in itertools.product(harnesses, map(bench.scaled, (50, 200))):
        store, budget = bench.new_path(), ["budget.searches=200", f"budget.turns={count}"]
        with bench.endpoint(turns=count) as tally:
            cost, seen = cost_of(bench.ours(1, f"harness={harness}", *budget, store=store)), tally()
        kilobytes = sum(path.stat().st_size for path in store.glob("events/*")) / 1000
        print(f"{harness}, {seen.answered} turns: {cost}, trace {kilobytes:.0f} kB")


def longhorizon(bench: Bench) -> None:
    _small_and_large(bench, "longhorizon", "harness=longhorizon")


def agent_cli(bench: Bench) -> None:
    if shutil.which("codex"):
        _small_and_large(bench, "codex with our tools", "harness=codex", "harness.tools=ours")
    else:
        print("The row `agent_cli` is left out, since codex is not on PATH.")


def command(bench: Bench) -> None:
    """The program makes one call through the gateway, so nearly all of the time is ours."""
    program = bench.new_path(".py")
    program.write_text(
        "import json, os, sys, urllib.request as web\n"
        "body = {'model': 'backbone', 'messages': [{'role': 'user', 'content': sys.stdin.read()}]}\n"
        "headers = {'Authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']}\n"
        "address = os.environ['OPENAI_BASE_URL'] + '/chat/completions'\n"
        "web.urlopen(web.Request(address, json.dumps(body).encode(), headers)).read()\n"
    )
    settings = [f"files=[{program}]", f"command='python3 $HARNESSGRID_FILES/{program.name}'"]
    settings += ["answer=last_reply", "mcp=false"]
    _small_and_large(bench, "command", "harness=command", *(f"harness.{each}" for each in settings))


def sandbox(_: Bench) -> None:
    subprocess.run([sys.executable, "-m", "perf.sandboxes"], check=True)


def memory(bench: Bench) -> None:
    with bench.endpoint(turns=10, latency=bench.scaled(10)) as tally:
        cost = cost_of(bench.ours(bench.scaled(1000), "concurrency=1000"), watch_memory=True)
        print(f"{tally().most_in_flight} episodes in flight: {cost.peak_mb:,.0f} MB in all")


def _small_and_large(bench: Bench, name: str, *overrides: str) -> None:
    for episodes in sorted({bench.scaled(2), bench.scaled(20)}):
        cost, seen = bench.run(episodes, *overrides, turns=5)
        print(f"{name}, {episodes} episodes and {seen.answered} calls: {cost}")


def _print_ratio(costs: list[Cost]) -> None:
    if len(costs) == 2:
        ours, peer = costs
        print(f"  {peer.seconds / ours.seconds:.1f}x, and {peer.cpu_seconds / ours.cpu_seconds:.1f}x in CPU")


_IN_ORDER = (
    throughput, latency, tokens, streams, reads, capacity, indexing, documents, executors, turns,
    longhorizon, agent_cli, command, sandbox, features, planning, memory,
)  # fmt: skip
ROWS = {row.__name__: row for row in _IN_ORDER}
