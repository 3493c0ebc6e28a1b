import os

import pytest

from evaluators.reports.published import parse_published
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid
from tests.support.cli import harnessgrid


@pytest.mark.parametrize("name", ConfigSource().options("experiment"))
def test_each_published_figure_belongs_to_a_cell_of_its_experiment(name):
    grid = compose_grid(ConfigSource((f"+experiment={name}",)))
    measured = {
        (*cell.labels.values(), metric)
        for cell in grid.cells
        for metric in (*cell.benchmark.make_grader().metrics, "median_turns")
    }
    published = [
        (each.benchmark, each.backbone, each.harness, each.metric) for each in parse_published(grid.published)
    ]
    assert len(set(published)) == len(published) > 1
    assert set(published) <= measured
    assert {cell.retriever.name for cell in grid.cells} == {"bm25_plain"}


def test_a_mistaken_figure_is_refused_before_anything_is_spent(tmp_path, cli, endpoint):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\npublished: [{value: 61.1}]\n")
    overrides = f"output_dir={tmp_path}/store", "executor=local", "+experiment=mine", *endpoint.overrides
    assert "needs benchmark" in cli("run", *overrides, "--config-dir", tmp_path, status=2).err
    assert not endpoint.requests


def test_an_experiment_is_planned_without_keys_or_data(tmp_path):
    bare = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    planned = harnessgrid("plan", "+experiment=longharness_reruns", env=bare, cwd=tmp_path).stdout
    assert all(
        said in planned for said in ("glm_5_3_flash x codex x officeqa_pro_v2", "repeats=3", "HF_TOKEN")
    )
    harnessgrid(
        "plan", "+experiment=longharness_reruns", "benchmark.data_dir=typo", env=bare, cwd=tmp_path, status=2
    )
