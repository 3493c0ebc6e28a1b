"""Starts the endpoint, builds each side's command, and measures it as a whole process."""

import csv
import itertools
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import psutil
import pyarrow.parquet

from perf.speed.endpoint import ANSWER, Tally

HARNESSGRID = Path(sys.executable).with_name("harnessgrid")
_SAMPLE_SECONDS = 0.5
Command = Sequence[object]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu_seconds:.2f} s of CPU)"


def cost_of(command: Command, watch_memory: bool = False) -> Cost:
    """Runs a command to its end, and exits with its output if it fails.

    `getrusage` misses Ray's workers, so the command's descendants are also sampled while it runs.
    """
    sampled: dict[int, float] = {}
    memory = [0]
    has_ended = threading.Event()

    def sample() -> None:
        while not has_ended.wait(_SAMPLE_SECONDS):
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sampled.update((each.pid, sum(each.cpu_times()[:2])) for each in family)
                if watch_memory:
                    memory.append(sum(each.memory_full_info().pss for each in family))

    def reaped_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryFile("w+") as log:
        started, before = time.perf_counter(), reaped_seconds()
        process = psutil.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        threading.Thread(target=sample, daemon=True).start()
        status = process.wait()
        seconds = time.perf_counter() - started
        has_ended.set()
        if status:
            log.seek(0)
            sys.exit(log.read())
    return Cost(seconds, max(reaped_seconds() - before, sum(sampled.values())), max(memory) / 1e6)


def median_cost(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))


@dataclass
class Bench:
    """What all rows share. The options of `python -m perf.speed` describe its fields."""

    scratch: Path
    corpus: Path
    peer_python: Path | None
    release: Path | None
    documents: Path | None
    scale: float
    overrides: Sequence[str]

    def __post_init__(self) -> None:
        self._numbers = itertools.count()
        self._address = "http://127.0.0.1"

    def scaled(self, count: float) -> int:
        return max(1, round(count * self.scale))

    def new_path(self, suffix: str = "") -> Path:
        return self.scratch / f"{next(self._numbers)}{suffix}"

    @contextmanager
    def endpoint(self, **options: object) -> Iterator[Callable[[], Tally]]:
        """The options are those of `endpoint.py`. Commands that are built inside the block call it."""
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        command = [sys.executable, "-m", "perf.speed.endpoint", *flags]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout
                self._address = f"http://127.0.0.1:{int(server.stdout.readline())}"
                yield self._tally
            finally:
                server.terminate()

    def _tally(self) -> Tally:
        with urllib.request.urlopen(f"{self._address}/tally") as reply:
            return Tally(**json.load(reply))

    def sweep(self, episodes: int, *overrides: str, store: Path | None = None) -> list[str]:
        """The overrides for a run of `react` on this many questions about the corpus."""
        questions = self.new_path(".csv")
        with questions.open("w", newline="") as file:
            rows = [(number, f"Question {number}", ANSWER) for number in range(episodes)]
            csv.writer(file).writerows([("id", "question", "answer"), *rows])
        return [
            "harness=react", f"output_dir={store or self.new_path()}",
            "benchmark=custom", f"benchmark.questions={questions}", f"benchmark.corpus={self.corpus}",
            "backbone=openai_compatible", "backbone.model=scripted", f"backbone.base_url={self._address}/v1",
            *overrides, *self.overrides,
        ]  # fmt: skip

    def ours(self, episodes: int, *overrides: str, store: Path | None = None) -> Command:
        return [HARNESSGRID, "run", *self.sweep(episodes, *overrides, store=store)]

    def with_empty_cache(self, *arguments: object, program: Path = HARNESSGRID) -> Command:
        return ["env", f"HARNESSGRID_CACHE={self.new_path()}", program, *arguments]

    def peer(self, episodes: int) -> Command:
        return self.peer_script("inspect_peer.py", f"{self._address}/v1", episodes, ANSWER, self.new_path())

    def peer_script(self, name: str, *arguments: object) -> Command:
        return [self.peer_python, Path(__file__).with_name(name), *arguments]

    @property
    def sides(self) -> dict[str, Callable[[int], Command]]:
        return {"harnessgrid": self.ours} | ({"Inspect AI": self.peer} if self.peer_python else {})

    @property
    def releases(self) -> dict[str, Path]:
        return {"harnessgrid": HARNESSGRID} | ({"the other release": self.release} if self.release else {})

    def run(
        self, episodes: int, *overrides: str, program: Path = HARNESSGRID, **endpoint_options: object
    ) -> tuple[Cost, Tally]:
        """Runs harnessgrid against a new endpoint, and checks that every episode gave the right answer."""
        store = self.new_path()
        with self.endpoint(**endpoint_options) as tally:
            cost, seen = cost_of([program, "run", *self.sweep(episodes, *overrides, store=store)]), tally()
        require_answers(store, episodes)
        return cost, seen


def require_answers(store: Path, episodes: int) -> None:
    answers = pyarrow.parquet.read_table(store / "episodes", columns=["answer"])["answer"].to_pylist()
    if answers != [ANSWER] * episodes:
        sys.exit(f"Only {answers.count(ANSWER)} of {episodes} episodes gave the scripted answer.")
