import json
import subprocess

import pytest

from harness_core.errors import BadInput
from harness_core.harnesses.agent_clis.command import Command
from harness_core.outcomes import Ended
from harness_core.sandboxes.docker.backend import Docker
from harness_core.sandboxes.sandbox import Environment
from runner.execution.pool.pool import this_machine
from runner.execution.scheduling.backlog import Backlog, SandboxRoom
from tests.support.containers import BASE_IMAGE
from tests.support.episodes import backbone_at, open_episode
from tests.support.machine import require_program


async def test_an_images_settings_hold_in_the_container_and_in_its_copy(docker, tmp_path):
    """Through podman's own client, whose commit works."""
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


async def test_the_clients_proxies_stay_out_of_the_container(docker, tmp_path, monkeypatch):
    proxies = {"default": {"httpProxy": "http://me:made-up-password@proxy.invalid"}}
    (tmp_path / "config.json").write_text(json.dumps({"proxies": proxies}))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    plain = subprocess.check_output(["docker", "create", BASE_IMAGE, "env"], text=True).strip()
    assert b"made-up" in subprocess.check_output(["docker", "inspect", plain])
    subprocess.check_output(["docker", "rm", plain])
    async with docker.open(Environment()) as sandbox:
        assert "made-up" not in (await sandbox.run("env; cat /proc/1/environ")).output


async def test_the_dockerfile_is_built_when_the_image_cannot_be_had(docker, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE_IMAGE}\nWORKDIR /built\n")
    async with docker.open(Environment(image="localhost:1/absent", build_context=tmp_path)) as sandbox:
        assert sandbox.workdir == "/built" and "could not be pulled" in sandbox.remarks[0]
    async with docker.open(Environment()) as plain:
        said = subprocess.check_output(["docker", "inspect", "--format={{.Id}}", BASE_IMAGE], text=True)
        assert plain.image_ids == (said.strip().removeprefix("sha256:"),) != sandbox.image_ids


def engine_in_a_vm(fake_docker, architecture):
    info = json.dumps({"NCPU": 1, "MemTotal": 2**31, "Architecture": architecture})
    image = json.dumps([{"Architecture": "amd64"}])
    return fake_docker(f"info) echo '{info}';; image) echo '{image}';; run) exit 1;;")


def test_tasks_are_measured_against_the_engine_and_not_the_host(fake_docker):
    engine_in_a_vm(fake_docker, "x86_64")
    backend = Docker(name="docker")
    room = Backlog({}, None, SandboxRoom(*this_machine()), {})._room_of(backend)
    assert (room.cores, room.memory_mb) == pytest.approx((1, 2048))
    assert backend.shortfall(Environment(memory_mb=4096)) == "4,096 MB of memory (the engine has 2,048 MB)"
    assert backend.shortfall(Environment(cpus=None, memory_mb=None)) is None


async def test_emulation_must_be_accepted_and_no_limit_is_set_that_the_task_does_not_name(fake_docker):
    calls, task = engine_in_a_vm(fake_docker, "aarch64"), Environment(image="a", cpus=None, memory_mb=None)
    with pytest.raises(Ended, match=r"is for amd64 and the engine runs on arm64.*sandbox.emulate=true"):
        async with Docker(name="docker").open(task):
            pass
    emulating = Docker(name="docker", emulate=True, max_processes=None)
    with pytest.raises(Ended, match="did not start"):
        async with emulating.open(task):
            pass
    [run] = (call for call in calls() if call[0] == "run")
    assert emulating.departures() and not [word for word in run if word.startswith(("--cpus", "--memory"))]
    assert "--pids-limit=-1" in run


async def test_an_agent_built_for_the_host_is_refused_in_another_architectures_image(
    tmp_path, endpoint, bubblewrap
):
    (program := tmp_path / "agent").touch()
    agent = Command(command="echo done", files=[program])
    async with bubblewrap.open(Environment()) as sandbox:
        sandbox.architecture = "s390x"
        with (
            open_episode(tmp_path, backbone_at(endpoint), sandbox=sandbox) as episode,
            pytest.raises(Ended, match=r"sandbox_error.*cannot load in the task's image, which is for s390x"),
        ):
            await agent.run(episode)
