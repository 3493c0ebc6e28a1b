"""The computer tool on a real screen: Xvfb in a sandbox, and the same through a virtual machine's API."""

import hashlib
import io
import json
from contextlib import AsyncExitStack
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from harness_core.harnesses.react import React
from harness_core.messages import ToolCall
from harness_core.outcomes import Ended
from harness_core.sandboxes.desktop_vm.backend import DesktopVm
from harness_core.sandboxes.sandbox import Environment
from harness_core.sandboxes.screen import xvfb
from harness_core.tools import Refused
from harness_core.tools.computer import computer_tool
from harness_core.tools.computer_keys import parse_chords
from tests.support.desktops import RECORDER, StandInVm, screen_backend
from tests.support.endpoint import call
from tests.support.episodes import backbone_at, open_episode

on_xvfb = pytest.mark.parametrize("sandbox", ["xvfb"], indirect=True)


@pytest.fixture(scope="module", params=["xvfb", "vm"])
async def sandbox(request):
    async with AsyncExitStack() as stack:
        backend = screen_backend()
        if request.param == "vm":
            backend = DesktopVm(name="vm", url=stack.enter_context(StandInVm()).url)
        opened = await stack.enter_async_context(backend.open(Environment(desktop=True)))
        opened.desktop.settle_seconds = 0
        assert (await opened.run(RECORDER, seconds=60)).exit_code == 0
        yield opened


@pytest.fixture
def episode(sandbox, endpoint, tmp_path, request):
    with open_episode(
        tmp_path, backbone_at(endpoint, **getattr(request, "param", {})), sandbox=sandbox
    ) as opened:
        yield opened


async def use(episode, action, **arguments):
    tool = computer_tool(episode)
    return await tool.run(tool.parse(ToolCall("1", "computer", json.dumps({"action": action, **arguments}))))


async def events_of(episode, count, action, **arguments):
    before = len((await episode.sandbox.read("/tmp/events")).splitlines())
    await use(episode, action, **arguments)
    wait = f"until [ $(wc -l </tmp/events) -ge {before + count} ]; do sleep 0.02; done; cat /tmp/events"
    return (await episode.sandbox.run(wait, seconds=20)).output.splitlines()[before:]


async def test_the_mouse_reaches_a_real_window(episode):
    assert await events_of(episode, 2, "click", x=100, y=50, button="right", keys="ctrl+shift") == [
        "ButtonPress 3 100 50 5",
        "ButtonRelease 3 100 50 5",
    ]
    assert len(await events_of(episode, 4, "double_click", x=300, y=50)) == 4
    assert await events_of(episode, 2, "drag", x=10, y=20, to=[[200, 20], [400, 300]]) == [
        "ButtonPress 1 10 20 0",
        "ButtonRelease 1 400 300 0",
    ]
    scrolled = await events_of(episode, 4, "scroll", x=5, y=6, direction="down", amount=2)
    assert scrolled[::2] == ["ButtonPress 5 5 6 0"] * 2


async def test_text_arrives_as_it_was_given(episode):
    text = "--help <a href='x'>$(Ab_1) \\n \"|~\n\tcafé Ü 日本"
    await use(episode, "click", x=50, y=50)
    await use(episode, "type", text=text + "xy")
    await use(episode, "keys", keys="BackSpace backspace A plus CTRL+S")
    done = await episode.sandbox.run(
        "until [ -s /tmp/typed ]; do sleep 0.02; done; cat /tmp/typed", seconds=20
    )
    assert done.output == text + "A+"


@on_xvfb
@pytest.mark.parametrize("episode", [{"coordinates": "thousandths"}], indirect=True)
async def test_thousandths_span_the_screen(episode):
    assert "0 to 1000" in computer_tool(episode).schema.description
    assert (await events_of(episode, 2, "click", x=250, y=500))[0] == "ButtonPress 1 320 400 0"
    assert (await events_of(episode, 2, "click", x=1000, y=1000))[0] == "ButtonPress 1 1279 799 0"
    with pytest.raises(Refused, match="off the screen"):
        await use(episode, "click", x=1200, y=10)


async def test_a_saved_screenshot_is_the_one_shown(episode):
    shown = await use(episode, "save_screenshot", path="new folder/$HOME 'a'.png")
    saved = await episode.sandbox.read("new folder/$HOME 'a'.png")
    assert saved == shown.images[0].content
    assert Image.open(io.BytesIO(saved)).size == (1280, 800)
    assert hashlib.sha256(saved).hexdigest() in shown.text


@on_xvfb
@pytest.mark.parametrize(
    ("action", "arguments", "remedy"),
    [
        ("click", {"x": 5}, "needs `y`"),
        ("click", {"x": -1, "y": 5}, "1280x800"),
        ("drag", {"x": 5, "y": 5, "to": [[1]]}, r"\[x, y\] points"),
        ("scroll", {"x": 5, "y": 5}, "needs `direction`"),
        ("keys", {"keys": "ctrl+entr"}, "Did you mean 'enter'"),
        ("type", {"text": "a\0b"}, "control character"),
        ("save_screenshot", {"path": "/proc/shot.png"}, "not saved"),
        ("save_screenshot", {"path": "/tmp"}, "not saved"),
    ],
)
async def test_a_bad_call_is_the_models_to_put_right(episode, action, arguments, remedy):
    with pytest.raises(Refused, match=remedy):
        await use(episode, action, **arguments)


async def test_an_auditor_sees_the_live_screen_and_cannot_touch_it(episode):
    async with episode.sandbox.inspection() as inspection:
        auditor = episode.for_role("auditor", sandbox=inspection.sandbox)
        before = (await use(auditor, "screenshot")).images[0]
        await use(episode, "move", x=777, y=333)
        assert (await use(auditor, "wait", seconds=0)).images[0] != before
        for action, arguments in [("click", {"x": 1, "y": 1}), ("save_screenshot", {"path": "a.png"})]:
            with pytest.raises(Refused):
                await use(auditor, action, **arguments)
        if inspection.isolation == "copy":
            assert (await inspection.sandbox.run("xdotool click 1")).exit_code != 0


@on_xvfb
@pytest.mark.parametrize("episode", [{"most_images": 6}], indirect=True)
async def test_screenshots_are_bounded_in_context_and_stored_once(episode, endpoint, tmp_path):
    await use(episode, "move", x=0, y=0)
    endpoint.script = [
        *(call("computer", action="screenshot") for _ in range(14)),
        call("submit", answer="ok"),
    ]
    await React(name="react").run(episode)

    requests = [body["messages"] for body in endpoint.requests]
    assert [json.dumps(each).count("data:image/png") for each in requests] == [
        *range(7), *range(2, 7), *range(2, 5),
    ]  # fmt: skip
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairwise(requests)) == 2
    # The text cursor blinks, so there are two pictures at most.
    assert 1 <= len(list((tmp_path / "images").iterdir())) <= 2


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
async def test_a_screen_that_the_agent_broke_earns_no_second_attempt(endpoint, tmp_path, monkeypatch, signal):
    with open_episode(tmp_path, backbone_at(endpoint)) as episode:
        async with screen_backend().open(Environment(desktop=True)) as episode.sandbox:
            monkeypatch.setattr(xvfb, "PATIENCE_SECONDS", 0.2)
            await episode.sandbox.run(f"kill -{signal} $(grep -lx Xvfb /proc/*/comm | tr -dc 0-9)")
            for action in ("screenshot", "click"):
                with pytest.raises(Refused, match="the screen does not answer"):
                    await use(episode, action, x=1, y=1)
        with pytest.raises(Ended, match="sandbox_error"):
            await use(episode, "screenshot")


def test_keys_are_read_in_every_common_spelling():
    assert parse_chords("Control_L + S") == parse_chords("ctrl+s") == [[0xFFE3, ord("s")]]
    assert parse_chords("ctrl++ Page_Down F12 +") == [[0xFFE3, ord("+")], [0xFF56], [0xFFC9], [ord("+")]]


@given(st.text() | st.text("+ aS\t_"))
def test_any_keys_are_keysyms_or_refused(keys):
    try:
        chords = parse_chords(keys)
    except Refused:
        return
    assert chords and all(chord and all(0x20 <= keysym <= 0xFFFF for keysym in chord) for chord in chords)
