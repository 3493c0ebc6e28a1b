"""A sequential test of "this cell wins the full sweep", which may be looked at after every round.

Each cell has a gambler who starts with 1 and bets, before each task, that the cell's rivals will beat it by
more than they can if it is to be the winner. Tasks come in a random order, without replacement. So if the
cell wins, a rival that leads by L with R tasks to go must lose L / R a task on average, and no bet is
favourable. By Ville's inequality, the winner's gambler ever reaches 1 / a with a chance of at most a.

This is the betting test for sampling without replacement (Waudby-Smith and Ramdas, 2024), with one gambler
who spreads the stake over all rivals. Only the winner's gambler can err, so there is no correction for the
number of cells. How the stakes are chosen decides what a race costs, but not its error rate.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaluators.analysis.statistics import Scores

# The most of its wealth that a gambler can lose on one task.
_MOST_AT_RISK = 0.95
# Stakes are a little higher than Kelly's, which made races slightly cheaper in simulations.
_BOLDNESS = 1.3
# A cell's mean is estimated as if it had first tied with the others on this many tasks.
_PRIOR_TASKS = 2
# The variance of a cell's score around the task's own level, until there are tasks to estimate it from.
_PRIOR_VARIANCE = 0.1


def split_into_rounds(clusters: int, rounds: int) -> list[range]:
    """Splits the clusters into rounds of nearly equal size."""
    rounds = min(rounds, clusters)
    return [range(clusters * number // rounds, clusters * (number + 1) // rounds) for number in range(rounds)]


class SequentialTest:
    """The last axis of each array is the cells. Any earlier axes are separate races, for simulations."""

    def __init__(self, shape: tuple[int, ...], tasks: int, error_rate: float) -> None:
        self.running: NDArray[np.bool_] = np.ones(shape, bool)
        self.tasks_seen = 0
        # Each cell's sum of task scores, if its missing episodes are all wrong, and if they are all right.
        self.lowest: Scores = np.zeros(shape)
        self.highest: Scores = np.zeros(shape)
        self._tasks = tasks
        self._log_goal = -math.log(error_rate)
        self._log_wealth: Scores = np.zeros(shape)
        self._reached_goal: NDArray[np.bool_] = np.zeros(shape, bool)
        self._squares: Scores = np.full((*shape[:-1], 1), _PRIOR_VARIANCE)
        self._freedom: Scores = np.ones((*shape[:-1], 1))

    def observe(self, lowest: Scores, highest: Scores, tasks: int = 1) -> None:
        """Takes each cell's mean score on the next cluster, from 0 to 1.

        A cluster's chance of coming next must be in proportion to its `tasks`. A missing episode counts as
        right for its own cell and as wrong for a rival, so it can never be what stops a cell.
        """
        lead = _rival_less_own(self.lowest, self.highest) / (self._tasks - self.tasks_seen)
        winnings = (self._stakes(lead) * (_rival_less_own(lowest, highest) + lead)).sum(-1)
        self._log_wealth += np.log1p(winnings)
        self._reached_goal |= self._log_wealth >= self._log_goal

        count = self.running.sum(-1, keepdims=True)
        surprises = (lowest - self.lowest / (self.tasks_seen + _PRIOR_TASKS)) * self.running
        residuals = (surprises - surprises.sum(-1, keepdims=True) / count) * self.running
        self._squares += (residuals**2).sum(-1, keepdims=True)
        self._freedom += count - 1
        self.lowest += tasks * lowest * self.running
        self.highest += tasks * highest * self.running
        self.tasks_seen += tasks

    def end_round(self) -> NDArray[np.bool_]:
        """Stops the cells that are unlikely to win, and returns which they are. The leader always goes on."""
        behind = np.where(self.running, self.lowest, 0).max(-1, keepdims=True) - self.highest
        # Sums of the same scores in another order can differ in the last bits.
        behind -= 1e-9
        cannot_catch_up = behind > self._tasks - self.tasks_seen
        stopped: NDArray[np.bool_] = self.running & (behind > 0) & (self._reached_goal | cannot_catch_up)
        self.running &= ~stopped
        return stopped

    def _stakes(self, lead: Scores) -> Scores:
        """Returns each cell's stake on each rival: the Kelly stakes, assuming equally noisy cells.

        A stake is the expected winnings against that rival divided by the variance, minus a level that is the
        same for all rivals. Spreading the stake over several good rivals averages out their noise.
        """
        expected = lead + _rival_less_own(self.lowest, self.highest) / (self.tasks_seen + _PRIOR_TASKS)
        wanted = np.maximum(expected, 0) * self.running[..., None, :]
        wanted *= _BOLDNESS * (self._freedom / self._squares)[..., None]
        sums = np.cumsum(-np.sort(-wanted), -1)
        rivals = np.arange(1, sums.shape[-1] + 1)
        loss_per_stake = np.maximum(1 - lead, 1e-3)
        most = _MOST_AT_RISK / np.where(wanted > 0, loss_per_stake, 1).min(-1, keepdims=True)
        level = np.maximum(sums / (rivals + 1), (sums - most) / rivals).max(-1, keepdims=True)
        stakes: Scores = np.maximum(wanted - level, 0)
        at_risk = (stakes * loss_per_stake).sum(-1, keepdims=True)
        stakes *= _MOST_AT_RISK / np.maximum(at_risk, _MOST_AT_RISK)
        return stakes


def _rival_less_own(lowest: Scores, highest: Scores) -> NDArray[Any]:
    """Returns each rival's lowest score minus the cell's highest, indexed by cell and then by rival."""
    return lowest[..., None, :] - highest[..., :, None]
