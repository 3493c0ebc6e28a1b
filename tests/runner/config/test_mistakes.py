"""All the mistakes in a config are named in one message, and nothing that is right is named among them."""

import random

import pytest

import harnessgrid
from harness_core.errors import BadInput
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid

# Each override is one mistake, and its message must hold this text.
MISTAKES = {
    "budget.turns=5,-1": "budget.turns: Input should be greater than 0, not -1",
    "budget.searches=3,abc": "budget.searches: Input should be a valid integer, not 'abc'",
    "budget.turn=5": "the key 'budget.turn'. Did you mean 'budget.turns'?",
    "repeats=0,3": "repeats: Input should be greater than 0, not 0",
    "limit=few": "limit: Input should be a valid integer, not 'few'",
    "race_within=cell": "race_within: Input should be 'benchmark' or 'backbone', not 'cell'",
    "concurrency=1,2": "'concurrency' holds for a whole run",
    "output_dir.name=x": "There is no key 'output_dir.name'",
    "max_cost=5": "Did you mean 'max_cost_usd'?",
    "harness=reakt,direct": "There is no harness 'reakt'. Did you mean 'react'?",
    "harness.nonsense=1": "has the key 'harness.nonsense'",
    "backbone=locl": "There is no backbone 'locl'",
    "backbone.temperature=hot": "backbone.temperature: Input should be a valid number, not 'hot'",
    "benchmark=revision": "There is no benchmark 'revision'",
    "benchmark.documents=-3": "benchmark.documents: Input should be",
    "retriever=bm52": "There is no retriever 'bm52'",
    "sandbox=dokker": "There is no sandbox 'dokker'",
    "executor.workers=0": "executor.workers: Input should be greater than 0, not 0",
    "+experiment=nothing": "There is no experiment 'nothing'",
    "output_dir=": "'output_dir=' has no value",
    "react": "'react' is not an override",
    "tasks=glob(*)": "'tasks' is not one",
}


def messages(*overrides):
    """A message's further lines are indented."""
    with pytest.raises(BadInput) as error:
        compose_grid(ConfigSource(overrides))
    return [line for line in str(error.value).splitlines() if not line.startswith(" ")]


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_mistakes_gives_one_message_for_each(seed):
    chance = random.Random(seed)
    overrides = chance.sample(sorted(MISTAKES), chance.randint(2, 8))
    found = messages(*overrides)
    assert [each for each in overrides if MISTAKES[each] not in "\n".join(found)] == []
    assert len(found) == len(overrides), found


def test_the_command_names_them_all_and_writes_nothing(cli, tmp_path):
    error = cli("run", *MISTAKES, f"output_dir={tmp_path / 'store'}", status=2).err
    assert [text for text in MISTAKES.values() if text not in error] == []
    assert not (tmp_path / "store").exists()


def test_python_names_them_all():
    with pytest.raises(BadInput) as error:
        harnessgrid.run(
            "budget.searches=3,abc",
            {"budget.turns": [5, -1]},
            42,
            harness=["reakt", "direct"],
            repeats=0,
            retriever=[],
            max_cost=5,
        )
    expected = (
        "'abc'",
        "not -1",
        "42 is not",
        "'reakt'",
        "repeats:",
        "'retriever' is an empty",
        "'max_cost'",
    )
    assert [text for text in expected if text not in str(error.value)] == []


@pytest.mark.parametrize(
    "overrides",
    [
        ("backbone=openai_compatibel", "backbone.base_url=http://127.0.0.1:9/v1"),
        ("backbone=litellm,", "backbone.base_url=http://127.0.0.1:9/v1"),
        ("judge=qwen", "judge.temperature=0"),
        ("+experiment=nothing", "judge.temperature=0"),
        ("benchmark=custon", "benchmark.corpus=library", "budget.turns=5"),
        ("harness=no_such_module.Vote", "harness.k=3"),
    ],
)
def test_a_key_of_the_option_that_was_meant_is_no_second_mistake(overrides):
    assert len(messages(*overrides)) == 1


def test_a_missing_value_does_not_hide_a_wrong_one():
    assert messages("backbone=openai_compatible", "backbone.top_p=high") == [
        "This backbone needs backbone.model=... and backbone.base_url=...",
        "backbone.top_p: Input should be a valid number, not 'high'",
    ]


@pytest.mark.parametrize("key", ["harness", "budget", "output_dir", "benchmark.corpus"])
def test_an_unset_shell_variable_does_not_choose_a_default_or_the_working_directory(key):
    [message] = messages("benchmark=custom", f"{key}=")
    assert message.startswith(f"'{key}=' has no value")


def test_empty_text_can_be_given_in_quotes():
    grid = compose_grid(ConfigSource(("benchmark=aa_lcr", 'benchmark.judge_prompts.system=""')))
    assert grid.cells[0].benchmark.judge_prompts.system == ""


def test_a_mistyped_key_can_be_corrected_to_one_that_holds_others():
    [message] = messages("harness=longhorizon", "harness.auditr.agent=react")
    assert message.endswith("Did you mean 'harness.auditor.agent'?")


def test_an_empty_list_of_tasks_is_named():
    assert messages("tasks=[]") == ["tasks: the list must not be empty"]


def test_a_wrong_value_that_could_be_a_key_is_not_repeated():
    assert "sk-" not in messages("backbone.temperature=sk-0123456789abcdef")[0]


def test_the_largest_limit_and_repeats_cover_the_others():
    def settings(*overrides, **values):
        return compose_grid(ConfigSource((*overrides, *values.items()))).settings

    assert (settings("limit=2,5").limit, settings("limit=2,null").limit) == (5, None)
    assert settings("limit=5,2", "repeats=1,3,2").repeats == 3
    assert settings(exclude_tasks=[]).exclude_tasks == ()
