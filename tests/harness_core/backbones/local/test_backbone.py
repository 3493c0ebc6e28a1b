import json
import shutil
import subprocess
import sys
import urllib.error
import urllib.request

import psutil
import pytest
from pydantic import ValidationError

from harness_core.backbones.local.backbone import Local
from harness_core.errors import BadInput
from harness_core.harnesses.react import Submit, submit
from harness_core.messages import Message
from harness_core.outcomes import Ended, Outcome
from harness_core.tools import Tool
from tests.support.episodes import open_episode
from tests.support.tiny_model import write_tiny_model

SUBMIT = Tool("submit", Submit, submit).schema
WINDOW = 512


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model") / "own.gguf", WINDOW)


def local(**settings):
    return Local(**{"name": "local", "threads": 1, "context_window": WINDOW, **settings})


async def test_the_default_model_makes_a_valid_call_and_keeps_each_conversations_prefix(tmp_path):
    first = [Message("user", "The parcel weighs 4,400 grams. Submit its weight in grams.")]
    with open_episode(tmp_path, local(context_window=1024)) as episode:
        reply = await episode.ask_model(first, [SUBMIT])
        await episode.ask_model([Message("user", "Submit the word yes.")], [SUBMIT])
        again = await episode.ask_model(first, [SUBMIT])
    [call] = reply.message.tool_calls
    assert call.name == "submit"
    assert "4400" in call.parsed_arguments["answer"].replace(",", "")
    assert not reply.cut_off
    assert again.usage.cached_tokens == again.usage.input_tokens - 1


async def test_an_own_model_answers_for_free_and_its_failures_keep_their_meaning(tmp_path, own_model):
    backbone = local(gguf=own_model, max_output_tokens=3)
    with open_episode(tmp_path, backbone) as episode:
        reply = await episode.ask_model([Message("user", "Hello")])
        with pytest.raises(Ended) as too_long:
            await episode.ask_model([Message("user", "z" * WINDOW)])
        with pytest.raises(Ended, match="template has no place for tools") as no_tools:
            await episode.ask_model([Message("user", "Hello")], [SUBMIT])
    assert (reply.message.text, reply.cut_off) == ("xxx", True)
    assert backbone.rates.cost(reply.usage) == 0
    assert too_long.value.outcome == Outcome.CONTEXT_OVERFLOW
    assert no_tools.value.outcome == Outcome.PROVIDER_ERROR


async def test_a_forced_call_that_is_cut_off_is_still_a_call(tmp_path, own_model):
    backbone = local(gguf=own_model, max_output_tokens=80, extra_body={"force_tool_call": True})
    with open_episode(tmp_path, backbone) as episode:
        reply = await episode.ask_model([Message("user", "Hello")], [SUBMIT])
    [call] = reply.message.tool_calls
    assert (call.name, call.parsed_arguments, reply.cut_off) == ("submit", None, True)
    assert call.arguments.startswith('{"answer": "xxx')


def test_the_server_wants_its_key_and_ends_with_a_killed_parent(own_model):
    program = (
        "import sys; from harness_core.backbones.local.server import running_server\n"
        f"with running_server(sys.argv[1], {WINDOW}, 1) as (address, _): print(address, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program, own_model], **pipes) as parent:
        address = parent.stdout.readline().strip()
        [server] = psutil.Process(parent.pid).children()
        assert address.startswith("http://127.0.0.1:")
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                f"{address}/completion", json.dumps({"prompt": "a"}).encode()
            )
        parent.kill()
    server.wait(timeout=60)


def test_a_model_that_cannot_be_served_as_asked_is_refused(tmp_path, own_model):
    with (
        pytest.raises(BadInput, match=f"backbone.context_window={WINDOW}"),
        local(gguf=own_model, context_window=4 * WINDOW).serving(),
    ):
        pass
    half = tmp_path / "half.gguf"
    half.write_bytes(own_model.read_bytes()[:-20_000])
    with pytest.raises(BadInput, match="corrupted or incomplete"), local(gguf=half).serving():
        pass


def test_identity_is_the_weights_and_the_window(tmp_path, own_model):
    moved = shutil.copy(own_model, tmp_path / "moved.gguf")
    identity = local(gguf=own_model).identity()
    assert local(gguf=moved, threads=4).identity() == identity
    assert local(gguf=moved, context_window=256).identity() != identity
    assert local().identity() != identity
    moved.write_bytes(own_model.read_bytes()[:-1] + b"!")
    assert local(gguf=moved).identity() != identity


def test_identity_covers_every_part_of_a_split_model(tmp_path):
    first, second = (tmp_path / f"big-0000{part}-of-00002.gguf" for part in (1, 2))
    first.write_bytes(b"GGUF one")
    second.write_bytes(b"GGUF two")
    identity = local(gguf=first).identity()
    second.write_bytes(b"GGUF other")
    assert local(gguf=first).identity() != identity


def test_planning_loads_nothing(tmp_path):
    program = (
        "import sys; from harness_core.backbones.local.backbone import Local\n"
        "local = Local(name='local'); local.check(); local.identity(); local.endpoint; local.rates\n"
        "assert not {'xllamacpp', 'gguf', 'huggingface_hub', 'litellm', 'aiohttp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, env={"HARNESSGRID_CACHE": str(tmp_path)})
    assert not list(tmp_path.iterdir())


def test_bad_settings_name_their_cause(tmp_path):
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(BadInput, match="not a GGUF file"):
        local(gguf=tmp_path / "page.gguf").check()
    with pytest.raises(BadInput, match="No such file"):
        local(gguf=tmp_path / "absent.gguf").check()
    with pytest.raises(ValidationError, match="backbone=litellm"):
        local(model="openai/gpt-5")
    with pytest.raises(ValidationError, match="less than context_window"):
        local(max_output_tokens=WINDOW)


@pytest.mark.parametrize("use", ["backbone=local", "judge=local", "backbone@harness.auditor.backbone=local"])
def test_a_cluster_cannot_reach_it(cli, use):
    others = ["harness=longhorizon", "backbone=glm_5_3_flash", "executor.address=127.0.0.1:1"]
    assert "a cluster cannot reach" in cli("plan", *others, use, status=2).err


def test_only_the_default_model_has_a_caveat(own_model):
    assert "too small" in local().caveat
    assert local(gguf=own_model).caveat is None


def test_a_missing_system_library_is_named(tmp_path, monkeypatch, own_model):
    (tmp_path / "xllamacpp.py").write_text("raise ImportError('libgomp.so.1: cannot open it')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with (
        pytest.raises(BadInput, match=r"(?s)so\.1.*install libgomp1"),
        local(gguf=own_model).serving(),
    ):
        pass
