import numpy as np
import pytest
from statsmodels.stats.power import TTestPower

import harnessgrid
from evaluators.analysis.power import Spread, need
from evaluators.analysis.statistics import paired_difference
from tests.support.stores import StoreBuilder


def power(points, tasks, variance):
    return TTestPower().power(points / 100 / np.sqrt(variance), tasks, 0.05)


@pytest.mark.parametrize(("points", "tasks"), [(10, 90), (5, 300), (20, 30)])
def test_the_repeats_and_tasks_are_those_of_statsmodels(points, tasks):
    found = need(points, [1] * tasks, Spread(lasting=0.02, noise=0.35))
    assert power(points, tasks, 0.02 + 0.35 / (found.repeats - 1)) < 0.8
    assert power(points, tasks, 0.02 + 0.35 / found.repeats) >= 0.8
    enough = TTestPower().solve_power(points / 100 / np.sqrt(0.37), alpha=0.05, power=0.8)
    assert found.tasks_for_one_repeat == pytest.approx(enough, abs=1.5)


def test_repeats_cannot_remove_a_lasting_spread_or_stand_in_for_tasks():
    found = need(5, [1] * 90, Spread(lasting=0.05, noise=0.3))
    assert found.repeats is None and power(found.floor, 90, 0.05) == pytest.approx(0.8, abs=0.005)
    assert need(50, [1] * 4, Spread()).repeats is None


def test_the_repeats_from_a_pilot_detect_the_difference_as_often_as_promised(tmp_path):
    random = np.random.default_rng(0)

    def sweep(tasks, repeats):
        """By cell, repeat and task. The first cell is 8 points better, and each has tasks that suit it."""
        chances = random.uniform(0.25, 0.7, tasks) + random.uniform(-0.2, 0.2, (2, 1, tasks))
        return (random.random((2, repeats, tasks)) < chances + np.reshape([0.08, 0], (2, 1, 1))) * 1.0

    a, b = sweep(100, 4)[..., :80].tolist()
    store = StoreBuilder(tmp_path).benchmark("quiz", 200).cell("a", *a).cell("b", *b).write()
    (found,) = harnessgrid.load(store.folder).repeats_to_detect(8).to_pylist()
    assert found["new_episodes"] == 2 * (found["repeats"] * 200 - min(found["repeats"], 4) * 80)
    assert found["cost_usd"] == pytest.approx(found["new_episodes"] * 0.01)
    differences = (np.subtract(*sweep(200, found["repeats"]).mean(1)) for _ in range(500))
    detected = [paired_difference(d, np.arange(200), single_binary=False).p_value < 0.05 for d in differences]
    assert 0.72 <= np.mean(detected) <= 0.92


def test_the_two_parts_of_the_spread_are_those_of_an_analysis_of_variance(tmp_path):
    random = np.random.default_rng(1)
    scores = (random.random((3, 4, 50)) < random.random((3, 1, 50))) * 1.0
    store = StoreBuilder(tmp_path).benchmark("quiz", 50)
    for name, repeats in zip("abc", scores.tolist(), strict=True):
        store.cell(name, *repeats)
    (found,) = harnessgrid.load(store.write().folder).repeats_to_detect(20).to_pylist()
    means, within = scores.mean(1), scores.var(1, ddof=1).mean()
    interaction = ((means - means.mean(0) - means.mean(1)[:, None] + means.mean()) ** 2).sum() / (2 * 49)
    assert found["lasting"] == pytest.approx(2 * (interaction - within / 4))
    assert found["noise"] == pytest.approx(2 * within + 0.5 / 51)
