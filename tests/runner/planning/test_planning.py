import re
from types import SimpleNamespace

import pytest

from runner.execution import launch
from tests.support.sweeps import rows, write_benchmark


def test_a_price_set_after_the_pilot_is_forecast(sweep, store):
    sweep("limit=2")
    tokens = sum(row["input_tokens"] for row in rows(store))
    for price in (1000, 1e7):
        out = sweep(f"backbone.price.input={price}", "backbone.price.output=0", command="plan").out
        cost = re.search(r"Cost of the new episodes: about \$([\d,.]+) ", out)[1]
        assert float(cost.replace(",", "")) == pytest.approx(tokens * price / 1e6, abs=0.01)


def test_a_swept_setting_shows_its_default_and_a_dash_where_it_is_ignored(sweep):
    out = sweep("harness=direct,react", "budget.announce_last_turn=true,false", command="plan").out
    assert [line.split()[3] for line in out.splitlines()[3:6]] == ["-", "true", "false"]


def test_a_store_inside_the_corpus_is_no_document(sweep, tmp_path, endpoint):
    for _ in range(2):
        sweep(f"output_dir={tmp_path}/corpus/outputs/store", "limit=1")
    assert endpoint.replies == 4
    assert "holds documents" in sweep(f"output_dir={tmp_path}/corpus", status=2).err


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("budget.turns=range(1,5,0)", "cannot be listed"),
        ("backbone.extra_body.seed=99999999999999999999999", "JSON"),
        ("backbone=null", "No backbone is selected"),
    ],
)
def test_a_mistake_is_named(sweep, mistake, words):
    assert words in sweep(mistake, command="plan", status=2).err


def test_a_key_file_saved_as_utf_16_is_named(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("A_KEY=abc", encoding="utf-16")
    assert "UTF-8" in sweep(command="plan", status=2).err


def test_the_printed_config_holds_no_key(sweep, monkeypatch):
    monkeypatch.setenv("ODD", "sk-odd-0123456789")
    done = sweep("backbone.api_key_env=ODD", "backbone.extra_body.user=${oc.env:ODD}", "--cfg", "job")
    assert "sk-odd" not in done.out


def test_plan_says_what_it_takes_to_detect_a_difference(sweep, tmp_path):
    grid = [
        *write_benchmark(tmp_path, 40),
        "harness=direct,react",
        "backbone.price.input=1",
        "backbone.price.output=1",
    ]
    before = sweep(*grid, "--detect", 20, command="plan").out
    assert "repeats=3 on 40 tasks: 240 new episodes" in before and "no pilot" in before
    sweep(*grid, "limit=6", "repeats=2")
    after = sweep(*grid, "--detect", 20, command="plan").out
    assert "repeats=1 on 40 tasks: 68 new episodes. Their cost: about $" in after
    assert "100 points" in sweep(*grid, "--detect", -5, command="plan", status=2).err


def test_a_paid_judge_of_a_free_backbone_is_announced_and_asked_about(sweep, tmp_path, endpoint, monkeypatch):
    grid = [*write_benchmark(tmp_path, 60), "backbone.price.input=0", "backbone.price.output=0"]
    grid += [
        "benchmark.grader=judge",
        "judge=openai_compatible",
        "judge.model=j",
        f"judge.base_url={endpoint.url}",
    ]
    assert "judge's calls cost extra" in sweep(*grid, command="plan").out
    assert (
        "judge's calls" not in sweep(*grid, "judge.price.input=0", "judge.price.output=0", command="plan").out
    )
    terminal = SimpleNamespace(
        isatty=lambda: True, readline=lambda: "n", write=lambda text: 0, flush=lambda: None
    )
    monkeypatch.setattr(launch, "sys", SimpleNamespace(stdin=terminal, stderr=terminal))
    assert "Nothing was run" in sweep(*grid, status=2).err
    assert not endpoint.requests


def test_a_race_states_its_error_bound_before_it_spends(sweep):
    assert "winner is at most 5%" in sweep("harness=direct,react", "race=true", command="plan").out


def test_an_error_passes_no_control_code_to_the_terminal(sweep):
    said = sweep('tasks=["\x1b[2J"]', command="plan", status=2).err
    assert "\x1b" not in said and r"\x1b[2J" in said


def test_a_missing_judge_and_a_missing_key_are_named_together(sweep):
    said = sweep("benchmark.grader=judge", "backbone.api_key_env=ABSENT_TEST_KEY", status=2).err
    assert "judge=NAME" in said and "ABSENT_TEST_KEY" in said
