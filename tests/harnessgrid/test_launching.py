"""`harnessgrid.run` in a program that lives on between its sweeps, and has no terminal."""

import importlib
import sys

import pytest

import harnessgrid
from harnessgrid import BadInput
from tests.support.endpoint import say
from tests.support.network import in_own_network
from tests.support.sweeps import write_benchmark

MODULE = """
import jinja2
from harnessgrid import Answer, Harness

WORD = "old"
TEMPLATE = jinja2.Template("{{ word }} text")

class Echo(Harness):
    async def run(self, episode):
        return Answer(TEMPLATE.render(word=WORD))
"""


@pytest.fixture
def answers(tmp_path, endpoint):
    common = [*endpoint.overrides, *write_benchmark(tmp_path, 1), f"output_dir={tmp_path / 'store'}"]

    def run(*more, **values):
        return harnessgrid.run(*common, *more, **values).episodes()["answer"].to_pylist()

    return run


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "echoing.py").write_text(MODULE)
    yield tmp_path / "echoing.py"
    sys.modules.pop("echoing", None)


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "answer"), [('"old"', '"newer"', "newer text"), ("}} text", "}} wording", "old wording")]
)
def test_an_edited_value_is_refused_until_its_module_is_reloaded(answers, file, has_run, old, new, answer):
    module = importlib.import_module("echoing")
    if has_run:
        assert answers(module.Echo) == ["old text"]
    file.write_text(MODULE.replace(old, new))
    with pytest.raises(BadInput, match="Reload the module"):
        answers(module.Echo)
    assert answers(importlib.reload(module).Echo) == [answer]


def test_an_edited_comment_needs_no_reload(answers, file):
    module = importlib.import_module("echoing")
    file.write_text(MODULE + "# A comment.\n")
    assert answers(module.Echo) == ["old text"]


@in_own_network
def test_ray_does_not_run_the_files_code_under_the_id_of_a_changed_variable(answers, file, tmp_path):
    module, on_ray = importlib.import_module("echoing"), ("executor=ray", "executor.workers=1")
    assert answers(module.Echo, *on_ray) == ["old text"]
    module.WORD = "patched"
    with pytest.raises(BadInput, match="get other code"):
        answers(module.Echo, *on_ray)
    assert answers(module.Echo) == ["patched text"]


@pytest.mark.parametrize(
    "consent", [{"yes": True}, {"max_cost_usd": 10, "backbone.max_output_tokens": 100}, {"repeats": 50}]
)
def test_a_large_paid_sweep_needs_a_cap_or_a_yes(answers, endpoint, consent):
    endpoint.script = lambda body: say("100")
    paid = "harness=direct", "backbone.price.input=1", "backbone.price.output=1", "repeats=51"
    with pytest.raises(BadInput, match="Set max_cost_usd, or pass yes=True"):
        answers(*paid)
    assert not endpoint.requests
    assert len(answers(*paid, **consent)) == consent.get("repeats", 51)


@pytest.mark.parametrize(
    "given", [("repeats=3", {"repeats": 2}), ({"repeats": 3}, "repeats=2"), ({"repeats": 3}, {"repeats": 2})]
)
def test_the_last_value_of_a_key_counts_in_any_form(answers, capsys, given):
    assert len(answers("harness=direct", *given)) == 2
    assert "'repeats' is given more than once" in capsys.readouterr().err
