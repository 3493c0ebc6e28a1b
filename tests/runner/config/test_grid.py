import pytest

from harness_core.errors import BadInput
from runner.config.interpolation import resolved, verbatim
from runner.config.source import GROUPS, ConfigSource
from runner.planning.grid import compose_grid

SERVER = ["backbone=openai_compatible", "backbone.model=m", "backbone.base_url=http://127.0.0.1:9/v1"]


def grid(*overrides, config_dir=None):
    return compose_grid(ConfigSource(overrides, config_dir))


def refusal(*overrides, **options):
    with pytest.raises(BadInput) as error:
        grid(*overrides, **options)
    return str(error.value)


def test_the_defaults_are_the_quickstart():
    assert [cell.title for cell in grid().cells] == [
        f"local x {harness} x revisions" for harness in ("direct", "react", "longharness")
    ]


def test_commas_globs_and_ranges_sweep():
    cells = grid(
        "harness=glob(longharness_no_*)", "budget.turns=range(10,13)", "backbone.temperature=0,1"
    ).cells
    assert len(cells) == 3 * 3 * 2
    assert {cell.budget.turns for cell in cells} == {10, 11, 12}


@pytest.mark.parametrize(
    ("override", "advice"),
    [
        ("harness=longharnes", "'longharness'"),
        ("harnes=react", "'harness'"),
        ("budget.turn=5", "'budget.turns'"),
        ("backbone.price.inptu=1", "'backbone.price.input'"),
        ("max_cost=5", "'max_cost_usd'"),
        ("+experiment=nothing", "There is no experiment"),
        ("budget.turns=many", "budget.turns: Input should be a valid integer"),
        ("budget.turns=0", "greater than 0"),
        ("max_cost_usd=nan", "finite"),
        ("backbone=openai_compatible", "backbone.model=... and backbone.base_url=..."),
        ("judge.model=x", "Add judge=NAME"),
        ("react", "KEY=VALUE"),
        ("output_dir=a,b", "cannot be swept"),
        ("backbone.name=a=b,c", """'backbone.name="a=b,c"'"""),
        ("budget.turns=range(1,1000000000)", "10,000 cells"),
    ],
)
def test_a_mistake_is_named_with_what_to_type(override, advice):
    assert advice in refusal(override)


@pytest.mark.parametrize(
    "override", ["backbone.api_key", "backbone.api_key_env", "backbone.extra_body.api_key"]
)
def test_a_key_typed_into_the_config_is_refused_and_not_repeated(override):
    assert "sk-0123456789abcdef" not in refusal(*SERVER, f"{override}=sk-0123456789abcdef")


@pytest.mark.parametrize(
    "value", ["3.10", "007", "qwen3:8b", "org/Modèle#2", "a=b", "模型", "with space", "1e3"]
)
def test_a_name_stays_as_it_was_typed(value):
    [cell] = grid(*SERVER, "harness=react", f"backbone.model={value}").cells
    assert (cell.backbone.model, cell.backbone.name) == (value, value)


@pytest.mark.parametrize("tasks", ["[1.10,007]", "1.10,007", "['1.10','007']"])
def test_task_ids_stay_text(tasks):
    assert grid(f"tasks={tasks}").settings.tasks == ("1.10", "007")


def test_a_key_that_only_some_options_have_applies_to_those():
    local, preset = grid("backbone=local,qwen3_8_flash", "harness=react", "backbone.threads=1").cells
    assert local.backbone.threads == 1
    assert preset.backbone.model == "dashscope/qwen3.8-flash"


def test_a_judge_and_a_role_take_any_backbone_option():
    composed = grid(
        "harness=longhorizon",
        "backbone@harness.auditor.backbone=glm_5_3_flash",
        "harness.auditor.backbone.temperature=0.2",
        "judge=qwen3_8_flash",
        "judge.extra_body.top_k=3",
    )
    auditor = composed.cells[0].harness.auditor.backbone
    assert (auditor.name, auditor.temperature) == ("glm_5_3_flash", 0.2)
    assert composed.judges[0].extra_body == {"preserve_thinking": True, "top_k": 3}


def test_an_experiment_sweeps_and_the_command_line_wins(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_URL", "http://127.0.0.1:9/v1")
    (tmp_path / "backbone").mkdir()
    (tmp_path / "backbone" / "lab.yaml").write_text(
        "defaults: [openai_compatible, _self_]\nmodel: big\nbase_url: ${oc.env:LAB_URL}\ntemperature: 0.1\n"
    )
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "mine.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /backbone: lab\nrepeats: 3\nbudget:\n  turns: 7\n"
        "hydra:\n  sweeper:\n    params:\n      harness: direct,react\n"
    )
    composed = grid("+experiment=mine", config_dir=tmp_path)
    assert composed.settings.repeats == 3
    assert [(cell.title, cell.budget.turns, cell.backbone.base_url) for cell in composed.cells] == [
        (f"lab x {harness} x revisions", 7, "http://127.0.0.1:9/v1") for harness in ("direct", "react")
    ]
    [cell] = grid("+experiment=mine", "harness=react", "backbone=qwen3_8_flash", config_dir=tmp_path).cells
    assert (cell.backbone.name, cell.backbone.temperature) == ("qwen3_8_flash", None)


@pytest.mark.parametrize(
    "content", ["model: [unclosed", "- a list", "_target_: no.such.Class", "_target_: os.system"]
)
def test_a_broken_option_file_is_bad_input(tmp_path, content):
    (tmp_path / "backbone").mkdir()
    (tmp_path / "backbone" / "broken.yaml").write_text(content)
    assert refusal("backbone=broken", config_dir=tmp_path)


@pytest.mark.parametrize("group", ["harness", "budget", "retriever", "sandbox"])
def test_every_shipped_option_composes_and_is_described(cli, group):
    assert grid(f"{group}=glob(*)").cells
    listed = cli("list", group).out.splitlines()[1:]
    assert len(listed) == len(ConfigSource().options(GROUPS[group]))
    assert all(len(line.split()) > 2 for line in listed)


@pytest.mark.parametrize("text", ["plain", "a ${b} c", "a \\${b}", "\\\\${b} ${"])
def test_stored_text_is_not_interpolated_again(text):
    assert resolved("judge", verbatim({"prompt": text})) == {"prompt": text}


def test_cfg_prints_the_resolved_config(cli):
    assert "turns: 77" in cli("run", "harness=react", "-m", "budget.turns=77", "--cfg", "job").out
