import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_core.errors import BadInput
from harness_core.outcomes import Ended
from harness_core.sandboxes.docker.backend import Docker
from harness_core.sandboxes.docker.compose_file import _interpolated, read_compose
from harness_core.sandboxes.sandbox import Environment
from tests.support.containers import BASE_IMAGE

SHOP = """
x-base: &base {image: "${BASE}"}
services:
  main:
    <<: *base
    environment: [GREETING=yes]
    volumes: [stock:/stock]
    depends_on: {web: {condition: service_healthy}}
  fill:
    <<: *base
    volumes: [stock:/stock, ./site:/site]
    command: sh -c 'echo 7 >/stock/count; echo $$((1 + 1)) >/site/page'
  web:
    <<: *base
    container_name: shop
    restart: on-failure
    ports: ["80:80"]
    volumes: [./site:/site:ro]
    working_dir: /site
    command: [python3, -m, http.server, "8000"]
    depends_on: {fill: {condition: service_completed_successfully}}
    healthcheck: {test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8000"], interval: 1s}
volumes: {stock: }
"""
FETCH = r"exec 3<>/dev/tcp/%s/8000; printf 'GET /page HTTP/1.0\r\n\r\n' >&3; tail -1 <&3"


@pytest.fixture
def compose(tmp_path):
    def write(text):
        (file := tmp_path / "docker-compose.yaml").write_text(text)
        return Environment(
            compose_file=file, compose_variables={"BASE": BASE_IMAGE}, cpus=None, memory_mb=None
        )

    return write


def engine_holds():
    lists = [["ps", "-aq"], ["network", "ls", "-q"], ["volume", "ls", "-q"]]
    return {name for words in lists for name in subprocess.check_output(["docker", *words]).split()}


async def test_services_start_in_order_answer_by_name_and_leave_nothing(docker, compose, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/page").write_text("original")
    (tmp_path / "site/page").chmod(0o666)
    before = engine_holds()
    async with docker.open(compose(SHOP)) as sandbox:
        done = await sandbox.run(f"echo $GREETING; cat /stock/count; {FETCH % 'web'}; {FETCH % 'shop'}")
        assert done.output.split() == ["yes", "7", "2", "2"]
        async with sandbox.inspection() as inspection:
            done = await inspection.sandbox.run(
                f"echo $GREETING; cat /stock/count; rm /stock/*; {FETCH % 'web'}"
            )
        assert done.output.split() == ["yes", "7", "2"] and await sandbox.read("/stock/count")
    assert (tmp_path / "site/page").read_text() == "original" and engine_holds() <= before


@pytest.mark.parametrize("given", ["", "hostname: db"])
async def test_a_services_host_name_resolves_to_its_own_address(docker, compose, given):
    async with docker.open(compose("services: {main: {%s}}" % given)) as sandbox:  # noqa: UP031
        ask = "from socket import *; print(gethostname(), gethostbyname(gethostname()))"
        name, address = (await sandbox.run(f"python3 -c '{ask}'")).output.split()
    assert given.endswith(name) == bool(given) and not address.startswith("127.")


async def test_a_service_that_fails_is_missing_data_with_its_last_words(docker, compose):
    text = "services: {db: {image: $BASE, command: sh -c 'echo no disk; exit 3'}, main: {depends_on: %s}}"
    with pytest.raises(Ended, match="sandbox_error: the service 'db' exited with status 3: no disk"):
        async with docker.open(compose(text % "{db: {condition: service_completed_successfully}}")):
            pass


@pytest.mark.parametrize(
    ("main", "cause"),
    [
        ("volumes: [/var/run/docker.sock:/s]", "outside the task's folder"),
        ("volumes: ['~/.aws:/s']", "outside the task's folder"),
        ("volumes: [./link:/s]", "outside the task's folder"),
        ("env_file: ../.env", "outside the task's folder"),
        ("build: {dockerfile: /etc/passwd}", "outside the task's folder"),
        ("network_mode: host", "network_mode"),
        ("pid: host", "services.main.pid: not supported"),
        ("depends_on: [main]", "wait for each other"),
        ("depends_on: [db]", "no service 'db'"),
        ("command: '\"'", "closing quotation"),
        ("image: [", "cannot be read"),
    ],
)
def test_what_would_reach_the_host_or_cannot_start_is_refused_by_name(compose, tmp_path, main, cause):
    (tmp_path / "link").symlink_to("/etc")
    with pytest.raises(BadInput, match=cause):
        read_compose(compose(f"services: {{main: {{{main}}}}}").compose_file, {})


def test_privileges_are_the_users_to_grant(compose):
    asking = compose("services: {main: {cap_add: [SYS_PTRACE, NET_ADMIN]}}")
    assert "asks for NET_ADMIN," in Docker(name="docker").obstacle(asking)
    assert Docker(name="docker", privileged=True).obstacle(asking) is None


def test_variables_come_from_the_task_and_never_from_the_host(compose, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "made-up-value")
    (tmp_path / ".env").write_text("A=a\nEMPTY=\nSLY=${KEY}")
    values = "[KEY, 'B=${KEY}$A$$A', 'C=${EMPTY:-${A}}${EMPTY-x}${A:+y}', D=$SLY, E=3.10]"
    file = read_compose(
        compose(f"services: {{main: {{environment: {values}}}}}").compose_file, {}, unset := set()
    )
    assert file.services["main"].environment == {"B": "a$A", "C": "ay", "D": "${KEY}", "E": "3.10"}
    assert unset == {"KEY"}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("${}:-+?A_ 1"))
def test_any_text_survives_interpolation_once_its_dollars_are_doubled(text):
    _interpolated(text, {"A": "$A"}, set())
    assert _interpolated(text.replace("$", "$$"), {"A": "x"}, set()) == text
