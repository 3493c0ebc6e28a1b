"""The screen in a container. The computer tool's tests cover it in bubblewrap."""

import io
from pathlib import Path

import pytest
from PIL import Image

from harness_core.errors import BadInput
from harness_core.sandboxes.sandbox import Environment
from harness_core.sandboxes.screen.check import check_desktop
from harness_core.sandboxes.screen.desktop import Desktop, Move
from tests.support.containers import import_image


async def test_a_container_gets_a_screen(docker):
    folders = ["/usr/share/X11/xkb", *Path("/usr/lib").glob("*/imlib2/loaders")]
    import_image(
        image := "localhost/harnessgrid-test:screen", ["Xvfb", "xkbcomp", "xdotool", "scrot"], folders
    )
    async with docker.open(Environment(image=image, desktop=True)) as sandbox:
        assert isinstance(sandbox.desktop, Desktop)
        await sandbox.desktop.send([Move(12, 34)])
        assert (await sandbox.run("xdotool getmouselocation")).output.startswith("x:12 y:34 ")
        assert Image.open(io.BytesIO(await sandbox.desktop.screenshot())).size == (1280, 800)


def test_an_image_without_a_screen_is_found_before_the_run(docker):
    with pytest.raises(BadInput, match="xvfb, xdotool and scrot"):
        check_desktop(docker, Environment(desktop=True))
