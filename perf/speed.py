"""Runs each peer and harnessgrid in turn on this machine, and prints the ratios.

    unshare -rn sh -c 'ip link set lo up && python -m perf.speed TOOLS CORPUS QUESTIONS --peer-python PYTHON'

TOOLS holds `probe_endpoint.py` (a scripted endpoint), `inspect_peer.py` and `bm25s_peer.py`. PYTHON has
Inspect AI installed. The network namespace keeps the peers from reaching any other host.
"""

import argparse
import csv
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

COMMAND = Path(sys.executable).with_name("harnessgrid")
PORT = 8911
URL = f"http://127.0.0.1:{PORT}/v1"
LATENCY = ["--latency", "2", "--jitter", "0.5"]
MEAN_LATENCY_SECONDS = 2.27


@dataclass(frozen=True)
class Timed:
    seconds: float
    # Of the whole machine, since Ray's workers are not the command's children.
    cpu_seconds: float
    peak_mb: float


def timed(command: Sequence[object], watch_memory: bool = False) -> Timed:
    def busy() -> float:
        times = psutil.cpu_times()
        return times.user + times.nice + times.system

    with tempfile.TemporaryFile("w+") as log:
        started, busy_before, peak = time.perf_counter(), busy(), 0
        process = psutil.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_full_info().pss for each in [process, *process.children(True)])
                )
            time.sleep(1)
        if process.wait():
            log.seek(0)
            sys.exit(log.read())
    return Timed(time.perf_counter() - started, busy() - busy_before, peak / 1e6)


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self._scratch = scratch
        self._folders = (scratch / str(number) for number in itertools.count())

    @contextmanager
    def endpoint(self, turns: int, *flags: object) -> Iterator[dict]:
        """Yields a dict that holds the endpoint's own statistics once the block is left."""
        command = [sys.executable, self.options.tools / "probe_endpoint.py", "--port", PORT, "--turns", turns]
        with subprocess.Popen(list(map(str, [*command, *flags]))) as server:
            try:
                while not _statistics():
                    time.sleep(0.1)
                seen: dict = {}
                yield seen
                seen.update(_statistics())
            finally:
                server.terminate()

    def ours(self, episodes: int, *overrides: str) -> list[object]:
        questions = self._scratch / f"{episodes}.csv"
        with questions.open("w", newline="") as file:
            rows = [(number, f"Question {number}", "4962.46") for number in range(episodes)]
            csv.writer(file).writerows([("id", "question", "answer"), *rows])
        return [
            COMMAND, "run", "harness=react", f"output_dir={next(self._folders)}",
            "benchmark=custom", f"benchmark.questions={questions}", f"benchmark.corpus={self.options.corpus}",
            "backbone=openai_compatible", "backbone.model=probe", f"backbone.base_url={URL}",
            *overrides,
        ]  # fmt: skip

    def peer(self, episodes: int) -> list[object]:
        script = self.options.tools / "inspect_peer.py"
        arguments = ["--port", PORT, "--episodes", episodes, "--log-dir", next(self._folders)]
        return [self.options.peer_python, script, *arguments]

    def throughput(self) -> None:
        with self.endpoint(30):
            peer = timed(self.peer(256))
        with self.endpoint(30) as seen:
            ours = timed(self.ours(256))
        all_ms = (ours.cpu_seconds - seen["cpu_seconds"]) / seen["answered"] * 1000
        print(
            f"256 episodes x 30 turns: Inspect AI {peer.seconds:.1f} s, harnessgrid {ours.seconds:.1f} s, "
            f"{peer.seconds / ours.seconds:.1f}x. CPU a call, with start-up and search: {all_ms:.1f} ms"
        )

    def turns(self) -> None:
        for harness, turns in itertools.product(("react", "longharness", "longharness_verified"), (50, 200)):
            command = self.ours(1, f"harness={harness}", "budget.searches=200", f"budget.turns={turns}")
            with self.endpoint(turns) as seen:
                seconds = timed(command).seconds
            kilobytes = sum(path.stat().st_size for path in _store_of(command).glob("events/*")) / 1000
            print(f"{harness}, {seen['answered']} turns: {seconds:.1f} s, trace {kilobytes:.0f} kB")

    def capacity(self) -> None:
        for capacity in (8, 24, 200):
            episodes = round(120 * capacity / MEAN_LATENCY_SECONDS / 5)
            contenders = {"harnessgrid": self.ours} | ({"Inspect AI": self.peer} if capacity == 24 else {})
            for name, command in contenders.items():
                with self.endpoint(5, *LATENCY, "--capacity", capacity) as seen:
                    timed(command(episodes))
                refused = seen.get("status_429", 0)
                print(
                    f"Capacity {capacity}, {name}: {seen['share_of_ideal']:.1%} of the ideal rate, "
                    f"{refused / (refused + seen['answered']):.1%} refused"
                )

    def latency(self) -> None:
        with self.endpoint(2):
            pairs = [(timed(self.peer(1)).seconds, timed(self.ours(1)).seconds) for _ in range(5)]
        peer, ours = map(statistics.median, zip(*pairs, strict=True))
        print(f"One two-turn episode: Inspect AI {peer:.2f} s, harnessgrid {ours:.2f} s, {peer / ours:.2f}x")

    def commands(self) -> None:
        grid = ["backbone=glm_5_3_flash,qwen3_8_flash", "harness=glob(longharness_*,exclude=*verified)"]
        grid += ["budget.turns=range(10,60)", f"output_dir={next(self._folders)}"]
        with self.endpoint(30):
            finished = self.ours(256)
            timed(finished)
        store = _store_of(finished)
        for name, command in {
            "--help": [COMMAND, "--help"],
            "list": [COMMAND, "list"],
            "plan of 500 cells": [COMMAND, "plan", *grid],
            "run with nothing left to do": finished,
            "search": [COMMAND, "search", "customs receipts 1953", *finished[2:]],
            "show": [COMMAND, "show", store, "7"],
            "report": [COMMAND, "report", store, "--output", self._scratch / "report.html"],
            "export": [COMMAND, "export", store, "--output", self._scratch / "trajectories"],
        }.items():
            print(f"{name}: {statistics.median(timed(command).seconds for _ in range(3)):.2f} s")

    def memory(self) -> None:
        with self.endpoint(10, "--latency", 10) as seen:
            ours = timed(self.ours(1000, "concurrency=1000"), watch_memory=True)
        print(f"{seen['peak_in_flight']} episodes in flight: {ours.peak_mb:,.0f} MB in all")

    def retrieval(self) -> None:
        options = self.options
        arguments = [options.corpus, options.questions, "--peer", options.tools / "bm25s_peer.py"]
        subprocess.run([sys.executable, "-m", "perf.retrieval", *arguments], check=True)

    def store(self) -> None:
        subprocess.run([sys.executable, "-m", "perf.large_store"], check=True)


def _store_of(command: Sequence[object]) -> Path:
    return next(Path(word.partition("=")[2]) for word in map(str, command) if word.startswith("output_dir="))


def _statistics() -> dict:
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{PORT}/stats") as reply:
        return json.load(reply)
    return {}


def main() -> None:
    rows = ["throughput", "capacity", "latency", "turns", "commands", "memory", "retrieval", "store"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("tools", "corpus", "questions"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--peer-python", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    options = parser.parse_args()
    # An installed program starts from compiled modules.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        with bench.endpoint(2):
            timed(bench.ours(1))  # Builds the index, which has a row of its own.
        for row in options.only:
            getattr(bench, row)()


if __name__ == "__main__":
    main()
