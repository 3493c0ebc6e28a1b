import os

import pytest

from harness_core.errors import BadInput
from harness_core.outcomes import Ended
from harness_core.sandboxes.docker.backend import Docker
from harness_core.sandboxes.sandbox import Environment
from tests.support.containers import BASE_IMAGE
from tests.support.machine import require_program


async def test_an_images_settings_hold_in_the_container_and_in_its_copy(docker, tmp_path, monkeypatch):
    """Through podman's own client, whose commit works."""
    monkeypatch.setenv("CONTAINER_HOST", os.environ["DOCKER_HOST"])
    (tmp_path / "Dockerfile").write_text(
        f"FROM {BASE_IMAGE}\nWORKDIR /work\nENV A=b\nVOLUME /data\n"
        """ENTRYPOINT ["bash", "-c", "echo entered >>/log; exec \\"$@\\"", "-"]\n"""
    )
    podman = Docker(name="docker", program="podman")
    async with podman.open(Environment(build_context=tmp_path)) as sandbox:
        await sandbox.run("echo kept >/data/file")
        async with sandbox.inspection() as inspection:
            done = await inspection.sandbox.run("echo $PWD $A; cat /log /data/file; rm /data/file")
        assert done.output == "/work b\nentered\nkept\n"
        assert await sandbox.read("/data/file") == b"kept\n"


async def test_a_failed_build_is_a_sandbox_error(docker, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE_IMAGE}\nCOPY absent /\n")
    with pytest.raises(Ended, match=r"(?s)sandbox_error.*build.*absent"):
        async with docker.open(Environment(build_context=tmp_path)):
            pass


def test_without_an_engine_it_says_what_to_install(monkeypatch, tmp_path):
    require_program("docker")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(BadInput, match="running Docker engine"):
        Docker(name="docker").check_machine()
    with pytest.raises(BadInput, match="Install Docker"):
        Docker(name="docker", program=str(tmp_path / "docker")).check_machine()
