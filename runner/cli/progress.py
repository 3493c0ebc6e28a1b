"""The progress bar, and the closing summary of what did not finish."""

import sys
import time
from collections import Counter, defaultdict

from tqdm import tqdm

from evaluators.analysis.corrections import WITHDRAWN
from evaluators.analysis.eliminations import ELIMINATED
from runner.console import figure, say
from runner.execution.pool.jobs import EpisodeJob, Job
from runner.execution.pool.protocol import Finished
from runner.execution.scheduling.ledger import Ledger
from runner.execution.scheduling.permits import Permits

_SECONDS_BETWEEN_LOG_LINES = 30
_NOTABLE_WAIT_SECONDS = 30
_LISTED_TASKS = 5
_LISTED_REASONS = 5


class Progress:
    def __init__(self, episodes: int, ledger: Ledger, permits: Permits) -> None:
        self._ledger = ledger
        self._permits = permits
        self._done = self._verdicts = 0
        self._failures: Counter[str] = Counter()
        self._failed_tasks: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._announced: set[str] = set()
        self._has_unknown_price = any(
            not backbone.rates.is_known for each in permits.endpoints.values() for backbone in each.backbones
        )
        interval = 0.1 if sys.stderr.isatty() else _SECONDS_BETWEEN_LOG_LINES
        self._bar = tqdm(
            total=episodes,
            # Short enough to show the spend and the cap in 80 columns.
            bar_format="{n}/{total} |{bar}| {elapsed}<{remaining}{postfix}",
            mininterval=interval,
            maxinterval=interval,
            miniters=0,
            # With smoothing, tqdm would treat each redraw as progress when it estimates the time left.
            smoothing=0,
            dynamic_ncols=True,
        )

    def count(self, job: Job, finished: Finished) -> None:
        is_episode = isinstance(job, EpisodeJob)
        if finished.reason in (ELIMINATED, WITHDRAWN):
            # These are not failures. The table says why they did not run.
            self._bar.total = (self._bar.total or 0) - is_episode
            return
        self._bar.update(is_episode)
        if not finished.outcome.is_final:
            subject = f"{job.cell.title}: {finished.outcome}" if isinstance(job, EpisodeJob) else "grading"
            self._failures[f"{subject}: {finished.reason}"] += 1
            if isinstance(job, EpisodeJob):
                self._failed_tasks[f"{subject}: {finished.reason}"][job.item.task.id] = None
        elif is_episode:
            self._done += 1
        else:
            self._verdicts += 1

    def refresh(self) -> None:
        now = time.monotonic()
        spent = f"spent ${figure(self._ledger.spent)}" + (" + unknown" if self._has_unknown_price else "")
        if self._has_unknown_price and not self._ledger.spent:
            spent = "spend unknown"
        parts = [f"done {self._done}", f"failed {self._failures.total()}", spent]
        if self._ledger.cap is not None:
            parts[-1] += f" of ${figure(self._ledger.cap)}"
        if self._verdicts:
            parts.append(f"judged {self._verdicts}")
        for key, endpoint in self._permits.endpoints.items():
            if endpoint.given_up and key not in self._announced:
                self._announced.add(key)
                say(
                    f"Backbone {endpoint.backbone.name} at {endpoint.backbone.server} is stopped: "
                    f"{endpoint.given_up}"
                )
            elif endpoint.is_down and not endpoint.given_up:
                parts.append(f"{endpoint.backbone.name} down for {endpoint.seconds_down(now):.0f} s")
        if (wait := self._permits.longest_wait(now)) >= _NOTABLE_WAIT_SECONDS:
            parts.append(f"a call has waited {wait:.0f} s")
        self._bar.set_postfix_str(", ".join(parts), refresh=False)
        self._bar.update(0)

    def close(self) -> None:
        self.refresh()
        self._bar.close()
        for reason, count in self._failures.most_common(_LISTED_REASONS):
            tasks = list(self._failed_tasks[reason])
            named = ", ".join(tasks[:_LISTED_TASKS]) + ", ..." * (len(tasks) > _LISTED_TASKS)
            say(f"{count} unfinished in {reason}" + f" (task {named})" * bool(tasks))
        ledger = self._ledger
        if ledger.is_exhausted:
            say(
                f"Stopped at the cap: ${figure(ledger.spent)} of ${figure(ledger.cap or 0)} is spent, "
                "counting calls that got no reply at their highest cost, and the next call could cost "
                f"${figure(ledger.refused)}. Raise max_cost_usd to continue."
            )
