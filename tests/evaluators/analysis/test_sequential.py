import numpy as np
import pytest

from evaluators.analysis.sequential import SequentialTest, split_into_rounds
from perf.race import DESIGNS, draw_sweeps, race
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid

SWEEPS = 2000


def test_a_bound_of_a_fifth_finds_the_winner_for_two_fifths_of_the_episodes():
    settings = compose_grid(ConfigSource(())).settings
    scores = draw_sweeps(DESIGNS["61 to 4%"], 1000, seed=1).mean(-1)
    ran = race(scores, 0.2, settings.race_rounds)
    full = scores.mean(1)
    assert (np.where(ran == 90, full, 0).max(1) >= full.max(1) - 0.01).mean() >= 0.95
    assert ran.mean() / 90 <= 0.4


def test_the_defaults_keep_the_winner_of_a_near_tie_in_19_races_of_20():
    """A bound of 0.2 loses it in 9% of these."""
    settings = compose_grid(ConfigSource(())).settings
    scores = draw_sweeps(np.full(4, 0.5), 1000, tasks=300, repeats=1).mean(-1)
    finished, full = race(scores, settings.race_error_rate, settings.race_rounds) == 300, scores.mean(1)
    assert (np.where(finished, full, 0).max(1) == full.max(1)).mean() >= 0.95


def shuffles(table, seed=0):
    random = np.random.default_rng(seed)
    return table[random.random((SWEEPS, len(table))).argsort(1)]


def hardest_tables():
    """By task and cell. The first cell wins, by next to nothing."""
    random = np.random.default_rng(0)
    winner = random.integers(0, 2, 60).astype(float)
    yield "one tied rival", np.stack([winner, 1 - winner if winner.sum() >= 30 else winner[::-1]], 1)
    yield "seven tied rivals", np.stack([winner, *(random.permutation(winner) for _ in range(7))], 1)
    rare = np.array([[1.0, 0.0]] * 6 + [[0.0, 0.11]] * 54)
    yield "a few large wins against many small losses", rare


@pytest.mark.parametrize("error_rate", [0.05, 0.2])
@pytest.mark.parametrize("table", [pytest.param(table, id=name) for name, table in hardest_tables()])
def test_the_error_rate_holds_when_looking_after_every_task(table, error_rate):
    assert table.sum(0).argmax() == 0
    stopped = (race(shuffles(table), error_rate, rounds=len(table))[:, 0] < len(table)).mean()
    assert 0 < stopped <= error_rate + 2 * np.sqrt(error_rate / SWEEPS)


def test_the_error_rate_holds_for_uneven_clusters_and_missing_episodes():
    """The winner wins only two large clusters, and it is its right answers that go missing."""
    sizes, table = np.array([10] * 2 + [1] * 19), np.array([[1.0, 0.0]] * 2 + [[0.0, 1.0]] * 19)
    random, stopped = np.random.default_rng(0), 0
    for _ in range(300):
        test = SequentialTest((2,), sizes.sum(), 0.2)
        for cluster in dict.fromkeys(random.permutation(np.repeat(np.arange(len(sizes)), sizes))):
            test.observe(table[cluster] * [random.random() < 0.5, 1], table[cluster], sizes[cluster])
            test.end_round()
        stopped += not test.running[0]
    assert 0 < stopped <= 0.2 * 300


def test_cells_that_always_agree_all_go_on():
    scores = np.repeat(np.random.default_rng(0).random((1, 50, 1)), 3, axis=2)
    assert (race(scores, 0.5, 25) == 50).all()


@pytest.mark.parametrize(("clusters", "rounds"), [(90, 30), (7, 30), (100, 30), (1, 2)])
def test_rounds_cover_each_cluster_once(clusters, rounds):
    split = split_into_rounds(clusters, rounds)
    assert [cluster for round_ in split for cluster in round_] == list(range(clusters))
    assert len(split) == min(clusters, rounds) and all(split)
