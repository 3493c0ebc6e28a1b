"""What is missing on the machine is named along with the wrong settings, before any data is downloaded."""

import random

import pytest

import harnessgrid
from evaluators.benchmarks.hub import HubDataset
from harness_core.errors import BadInput
from harness_core.harnesses.agent_clis.installation import Installation

KEY = "A_KEY_THAT_IS_NOT_SET"
NO_KEY = f"needs a key: set {KEY}"
# Each entry is one mistake, and its message must hold this text.
FOR_ANY_COMMAND = {
    "benchmark.questions=no.csv": "benchmark.questions: there is no file",
    "benchmark.corpus=nowhere": "benchmark.corpus: there is no folder",
    "benchmark.first_option=7": "benchmark.first_option: Input should be",
    "backbone.temperature=hot": "backbone.temperature: Input should be",
    "budget.turns=-1": "budget.turns: Input should be",
    "budget.turn=5": "Did you mean 'budget.turns'?",
    "repeats=0": "repeats: Input should be",
    "harness=reakt": "There is no harness 'reakt'",
    "retriever=bm52": "There is no retriever 'bm52'",
}
FOR_A_RUN = {
    f"backbone.api_key_env={KEY}": NO_KEY,
    "benchmark.grader=judge": "is graded by a model",
    "max_cost_usd=5": "max_cost_usd cannot be enforced",
}


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    def fail(*_, **__):
        pytest.fail("Something was downloaded.")

    monkeypatch.setattr(HubDataset, "download", fail)
    monkeypatch.setattr(Installation, "ready", fail)


def messages(error):
    """A message's further lines are indented."""
    return [line for line in str(error).splitlines() if not line.startswith(" ")]


@pytest.mark.parametrize("command", ["run", "plan", "doctor", "python"])
@pytest.mark.parametrize("seed", range(6))
def test_any_mix_gives_one_message_for_each_mistake(sweep, overrides, store, command, seed):
    chance = random.Random(seed)
    mix = ["limit=0", *chance.sample(sorted(FOR_ANY_COMMAND), 4), *chance.sample(sorted(FOR_A_RUN), 2)]
    if command == "python":
        with pytest.raises(BadInput) as error:
            harnessgrid.run(*overrides, *mix)
        said = str(error.value)
    else:
        said = sweep(*mix, command=command, status=2).err
    needed = {"limit=0": "limit: Input"} | FOR_ANY_COMMAND | ({} if command == "plan" else FOR_A_RUN)
    expected = [needed[each] for each in mix if each in needed]
    assert [text for text in expected if text not in said] == []
    assert len([line for line in messages(said) if "more than once" not in line]) == len(expected), said
    assert not store.exists()


@pytest.mark.parametrize(("command", "status"), [("run", 2), ("doctor", 1)])
def test_a_missing_judge_and_key_are_named_without_a_download(cli, endpoint, store, command, status):
    given = "benchmark=aa_lcr", "harness=react", f"backbone.api_key_env={KEY}", f"output_dir={store}"
    done = cli(command, *endpoint.overrides, *given, status=status)
    said = done.out + done.err
    assert NO_KEY in said
    assert "aa_lcr is graded by a model" in said


def test_an_agent_is_not_installed_for_a_run_that_cannot_start(sweep):
    assert NO_KEY in sweep("harness=mini_swe_agent", f"backbone.api_key_env={KEY}", status=2).err


@pytest.mark.parametrize("judge", ["judge=qwen", "judge=litellm"])
def test_a_judge_with_a_mistake_is_not_also_called_missing(sweep, judge):
    assert "is graded by a model" not in sweep("benchmark.grader=judge", judge, status=2).err


def test_a_mistake_in_the_questions_is_named_with_a_missing_key(sweep, tmp_path):
    (tmp_path / "odd.csv").write_text("problem,answer\nHow many?,1\n")
    said = sweep(f"benchmark.questions={tmp_path / 'odd.csv'}", f"backbone.api_key_env={KEY}", status=2).err
    assert NO_KEY in said
    assert "there is no column 'question'" in said


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["benchmark=harbor"], "Set either benchmark.data_dir"),
        (["benchmark=financebench", "benchmark.data_dir=nowhere"], "benchmark.data_dir: there is no folder"),
        (["benchmark.default_budget=none"], "There is no budget 'none'"),
        (["backbone.gguf=no.gguf"], "no.gguf cannot be read"),
        (["race=true", "race_metric=speed"], "race_metric: no benchmark has 'speed'"),
        ([f"output_dir={__file__}"], "output_dir cannot be written"),
    ],
)
def test_a_wrong_setting_hides_no_other_mistake(cli, store, given, expected):
    said = cli("run", f"output_dir={store}", *given, "limit=0", status=2).err
    assert "limit: Input" in said
    assert expected in said


def test_a_finished_sweep_needs_no_key_until_it_grows(sweep):
    sweep("limit=1")
    sweep("limit=1", f"backbone.api_key_env={KEY}")
    assert NO_KEY in sweep("limit=2", f"backbone.api_key_env={KEY}", status=2).err


def test_score_names_them_together(cli, sweep, store, endpoint):
    sweep("limit=1")
    judge = "judge=openai_compatible", "judge.model=m", f"judge.base_url={endpoint.url}"
    wrong = f"judge.api_key_env={KEY}", "benchmark.questions=no.csv", "concurrency=0", "max_cost_usd=1"
    said = cli("score", store, "benchmark.grader=judge", *judge, *wrong, status=2).err
    expected = NO_KEY, "there is no file", "concurrency: Input", "max_cost_usd cannot be enforced"
    assert [text for text in expected if text not in said] == []
