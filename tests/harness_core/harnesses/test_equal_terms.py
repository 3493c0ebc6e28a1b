import pytest

from harness_core.backbones.local.backbone import Local
from runner.config.source import ConfigSource
from runner.planning.grid import compose_grid
from tests.support.cli import run
from tests.support.endpoint import call, say, tool_names, tool_results

ABOUT = (
    "There are 12 documents, such as report_1950_02.md and report_1951_01.md. Their names date them from "
    "February 1950 to January 1951. A later document may revise a figure in an earlier one."
)


def requests_of(folder, endpoint, *overrides):
    def model(body):
        if not tool_names(body):
            return say("1")
        return call("submit", answer="1") if tool_results(body) else call("search", query="grain")

    endpoint.script = model
    run(folder, endpoint, "limit=1", *overrides, here=True)
    return [(str(body["messages"]), bool(tool_names(body))) for body in endpoint.requests]


def test_every_harness_is_told_the_same_and_one_way_to_answer(tmp_path, endpoint):
    requests = requests_of(tmp_path, endpoint, "harness=direct,react,longharness,longharness_verified")
    assert len({text[:200] for text, _ in requests}) >= 3
    for text, has_submit in requests:
        assert text.count(ABOUT) == text.count("may revise") == 1
        assert ("FINAL_ANSWER" in text) != has_submit
        assert ("several tool calls" in text) == has_submit


@pytest.mark.parametrize("hints", [False, True])
def test_help_for_a_tiny_model_is_a_setting(tmp_path, endpoint, hints):
    text, _ = requests_of(tmp_path, endpoint, "harness=longharness", *["backbone.hints=true"] * hints)[-1]
    assert ("Call read on a search hit" in text) == hints
    assert ("several tool calls" in text) != hints
    assert ("There are 12 documents" in text) != hints
    assert "may revise" in text


def test_only_the_default_embedded_model_gets_hints_unasked():
    assert Local(name="local").hints
    assert not Local(name="local", hints=False).hints
    assert not Local(name="local", gguf="model.gguf").hints


@pytest.mark.parametrize(
    ("overrides", "hints"),
    [((), True), (("backbone.hints=false",), False), (("backbone.gguf=a.gguf",), False)],
)
def test_a_sweep_gives_hints_to_the_default_embedded_model(overrides, hints):
    assert {cell.backbone.hints for cell in compose_grid(ConfigSource(overrides)).cells} == {hints}
