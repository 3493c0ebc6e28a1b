"""Simulates races: how often they end with the full sweep's winner, and what share of its episodes they take.

python perf/race.py
"""

import argparse

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtri

from evaluators.analysis.sequential import SequentialTest, split_into_rounds

DESIGNS = {
    "61 to 4%": np.array([61, 53, 52, 51, 51, 50, 48, 46, 42, 40, 30, 4]) / 100,
    "55 to 45%": np.linspace(0.55, 0.45, 12),
    "all 50%": np.full(12, 0.5),
}


def draw_sweeps(accuracies, sweeps, tasks=90, repeats=3, spread=1.5, seed=0):
    """Whether each episode is right, by sweep, task, cell and repeat.

    A cell's log-odds on a task are its own level plus the task's ease, which is normal with SD `spread`.
    """
    quantiles = spread * ndtri((np.arange(1000) + 0.5) / 1000)
    levels = [brentq(lambda x, mean: expit(x + quantiles).mean() - mean, -30, 30, (a,)) for a in accuracies]
    random = np.random.default_rng(seed)
    chances = expit(random.normal(0, spread, (sweeps, tasks, 1)) + levels)
    return random.random((*chances.shape, repeats)) < chances[..., None]


def race(scores, error_rate, rounds):
    """Returns how many tasks each cell runs, given the mean scores by sweep, task and cell."""
    sweeps, tasks, cells = scores.shape
    test = SequentialTest((sweeps, cells), tasks, error_rate)
    ran = np.zeros((sweeps, cells), int)
    for round_ in split_into_rounds(tasks, rounds):
        ran += test.running * len(round_)
        for task in round_:
            test.observe(scores[:, task], scores[:, task])
        test.end_round()
    return ran


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1000)
    parser.add_argument("--error-rates", type=float, nargs="+", default=[0.05, 0.2])
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--spread", type=float, default=1.5, help="the SD of the tasks' ease, in log-odds")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Cells | `race_error_rate` | Ends with the winner | Or within a point | Episodes |")
    print("|---|--:|--:|--:|--:|")
    for name, accuracies in DESIGNS.items():
        scores = draw_sweeps(accuracies, arguments.sweeps, spread=arguments.spread, seed=arguments.seed)
        scores = scores.mean(-1)
        full, tasks = scores.mean(1), scores.shape[1]
        for error_rate in arguments.error_rates:
            ran = race(scores, error_rate, arguments.rounds)
            shortfall = full.max(1) - np.where(ran == tasks, full, 0).max(1)
            shares = (shortfall < 1e-9).mean(), (shortfall <= 0.01).mean(), ran.mean() / tasks
            print(f"| {name} | {error_rate} |", " | ".join(f"{share:.1%}" for share in shares), "|")


if __name__ == "__main__":
    main()
