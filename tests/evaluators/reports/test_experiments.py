import json
import os

import pytest
import yaml

from evaluators.reports.published import read_published
from evaluators.store import Store
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid
from tests.support.cli import harnessgrid, leaderboard
from tests.support.sweeps import solver, write_benchmark


@pytest.mark.parametrize("name", ConfigSource().options("experiment"))
def test_each_published_figure_belongs_to_a_cell_of_its_experiment(name):
    grid = compose_grid(ConfigSource((f"+experiment={name}",)))
    measured = {
        (*cell.labels.values(), metric)
        for cell in grid.cells
        for metric in (*cell.benchmark.make_grader().metrics, "median_turns")
    }
    published = [(each.benchmark, each.backbone, each.harness, each.metric) for each in grid.published]
    assert len(set(published)) == len(published) > 1
    assert set(published) <= measured
    assert {cell.retriever.name for cell in grid.cells} == {"bm25_plain"}


def test_a_mistaken_figure_is_refused_before_anything_is_spent(tmp_path, cli, endpoint):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\npublished: [{value: 61.1}]\n")
    overrides = f"output_dir={tmp_path}/store", "executor=local", "+experiment=mine", *endpoint.overrides
    assert "needs benchmark" in cli("run", *overrides, "--config-dir", tmp_path, status=2).err
    assert not endpoint.requests


def test_a_figure_stands_only_beside_cells_with_the_experiments_settings(tmp_path, cli, endpoint):
    endpoint.script = solver
    store, common = tmp_path / "store", ["executor=local", f"--config-dir={tmp_path}"]
    settings = [each.split("=", 1) for each in (*endpoint.overrides, *write_benchmark(tmp_path, 1))]
    figure = {"benchmark": "custom", "backbone": "scripted", "metric": "exact_match"}
    experiment = {
        "hydra": {"sweeper": {"params": dict(settings) | {"harness": "direct,react", "budget.turns": 9}}},
        "published": [
            figure | {"harness": "direct", "value": 11},
            figure | {"harness": "react", "value": 22},
        ],
    }
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(f"# @package _global_\n{json.dumps(experiment)}")

    def run(*overrides):
        return cli("run", "+experiment=mine", f"output_dir={store}", *common, *overrides).out

    def figures(folder):
        return [[each["value"] for each in row["published"]] for row in leaderboard(folder)]

    assert "published" in run("harness=react", "repeats=2", "backbone.tries=3")
    assert "published" not in run("harness=react", "backbone.temperature=1")
    run("budget.turns=8")  # `direct` has no turns to limit, so its cell is still the paper's.
    assert figures(store) == [[22], [], [], [11]]

    cli("bundle", store, tmp_path / "bundle")
    assert bundled_cells(tmp_path / "bundle") == {each.cell for each in read_published([Store(store)])}


def bundled_cells(folder):
    experiments = [yaml.safe_load(path.read_text()) for path in (folder / "experiment").glob("*.yaml")]
    return {figure["cell"] for experiment in experiments for figure in experiment["published"]}


def test_an_experiment_is_planned_without_keys_or_data(tmp_path):
    bare = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    planned = harnessgrid("plan", "+experiment=longharness_reruns", env=bare, cwd=tmp_path).stdout
    assert all(
        said in planned for said in ("glm_5_3_flash x codex x officeqa_pro_v2", "repeats=3", "HF_TOKEN")
    )
    harnessgrid(
        "plan", "+experiment=longharness_reruns", "benchmark.data_dir=typo", env=bare, cwd=tmp_path, status=2
    )
