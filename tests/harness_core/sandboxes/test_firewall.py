"""Every address here exists only inside a network namespace of the test's own, which has no route out."""

import json
import shutil
import subprocess
import sys

import pytest

from harness_core.errors import BadInput
from harness_core.outcomes import Ended
from harness_core.sandboxes.bubblewrap import slirp
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.docker.build import remote_add
from harness_core.sandboxes.sandbox import Environment
from tests.support.containers import BASE_IMAGE, in_engines_network
from tests.support.machine import require_program

INTERNET, MIRROR, HOST = "198.51.100.7", "10.9.8.7", "198.51.100.99"
PRIVATE = [MIRROR, "192.168.7.7", "172.20.7.7", "100.100.100.200", "169.254.169.254", HOST]
# The host's loopback, as slirp would offer it.
LOOPBACK = ["127.0.0.1", "10.0.2.2"]
PROBE = f"""
import socket
for host in {[INTERNET, *PRIVATE, *LOOPBACK]}:
    connection = socket.socket(); connection.settimeout(5)
    if not connection.connect_ex((host, 8000)): print(host)
try: socket.socket(socket.AF_PACKET, socket.SOCK_RAW); print("raw")
except OSError: pass
"""
# Sends a stand-in of each kind its own address, in a frame that skips the rules of the sender's network.
RAW_PROBE = f"""
import socket, struct
own = socket.create_connection(("{INTERNET}", 8000)).getsockname()[0]
*_, router, _, link = open("/proc/net/arp").readlines()[1].split()
raw = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
for host in {[MIRROR, INTERNET]}:
    text, ends = host.encode(), socket.inet_aton(own) + socket.inet_aton(host)
    header = struct.pack("!BBHIBBH8s", 0x45, 0, 28 + len(text), 0, 64, 17, 0, ends)
    checksum = struct.pack("!H", -sum(struct.unpack("!10H", header)) % 0xFFFF)
    packet = header[:10] + checksum + ends + struct.pack("!4H", 8000, 8000, 8 + len(text), 0) + text
    raw.sendto(packet, (link, 0x800, 0, 0, bytes.fromhex(router.replace(":", ""))))
"""
STAND_INS = f"""
import asyncio, json, socket, subprocess, sys
from pathlib import Path
from harness_core.sandboxes.sandbox import Environment, SandboxBackend

assert not subprocess.check_output(["ip", "route", "show", "default"])
lines = ["link set lo up", "link add outer type veth peer inner", "address replace {HOST} dev outer"]
lines += [f"address replace {{address}} dev lo" for address in {[INTERNET, *PRIVATE[:-1]]}]
subprocess.run(["ip", "-force", "-batch", "-"], input="\\n".join(lines), text=True)
server = socket.create_server(("", 8000), backlog=99)
"""
TRIAL = f"""{STAND_INS}
async def main(backend, network, compose=None, context=None):
    paths = dict(compose_file=compose and Path(compose), build_context=context and Path(context))
    environment = Environment(network=network, **paths)
    async with SandboxBackend.model_validate(backend).open(environment) as sandbox:
        await sandbox.write("/probe.py", {PROBE.encode()!r})
        print((await sandbox.run("cat /seen/* 2>&-; nft flush ruleset 2>&-; python3 /probe.py")).output)

asyncio.run(main(*json.loads(sys.argv[1])))
"""
# The tests' engine is podman, so a container with raw sockets stands for Docker's builder.
ROUTED_TRIAL = f"""{STAND_INS}
from harness_core.sandboxes import firewall
from harness_core.sandboxes.docker import build, engine, network

datagrams = socket.socket(type=socket.SOCK_DGRAM); datagrams.bind(("", 8000)); datagrams.settimeout(60)

async def main(wall):
    async with wall.running(["--sysctl=net.ipv4.ip_forward=1"]):
        await wall.load(firewall.rules([]))
        async with build.routed_through(wall) as owner:
            run = ["run", "--rm", "--cap-add=NET_RAW", *network.joining(owner), "{BASE_IMAGE}"]
            print((await wall.engine.call([*run, "python3", "-c", {RAW_PROBE + PROBE!r}])).decode())
            print(datagrams.recv(99).decode())  # The private address was sent to first.

asyncio.run(main(network.Firewall(engine.Engine(), engine.new_name())))
"""

INTERNET_6, MIRROR_6, HOST_6 = "2001:db8:1::7", "fd12::7", "2001:db8:2::1"
PRIVATE_6 = [MIRROR_6, "fec0::7", "2001:db8:2::7", HOST_6]
# Neither back end has IPv6 unless its engine is set up for it, so a bare namespace stands for the sandbox.
TRIAL_6 = f"""
import socket, subprocess, sys
from harness_core.sandboxes import firewall

assert not subprocess.check_output(["ip", "-6", "route", "show", "default"])
with subprocess.Popen(["unshare", "-n", "sh", "-c", "echo; read _"], stdin=-1, stdout=-1) as sandbox:
    sandbox.stdout.readline()
    inside = ["nsenter", "--net", f"--target={{sandbox.pid}}"]
    lines = ["link set lo up", f"link add outer up type veth peer inner netns {{sandbox.pid}}"]
    lines += ["address add {HOST_6}/64 dev outer nodad", "address add fe80::1/64 dev outer nodad"]
    lines += [f"address add {{each}} dev lo nodad" for each in {[INTERNET_6, *PRIVATE_6[:-1]]}]
    subprocess.run(["ip", "-batch", "-"], input="\\n".join(lines), text=True, check=True)
    lines = ["link set lo up", "link set inner up", "address add 2001:db8:2::2/128 dev inner nodad"]
    lines += ["route add ::/0 via fe80::1 dev inner"]
    subprocess.run([*inside, "ip", "-batch", "-"], input="\\n".join(lines), text=True, check=True)
    server = socket.create_server(("::", 8000), family=socket.AF_INET6, backlog=99)
    if sys.argv[1:] != ["all"]:
        subprocess.run([*inside, "nft", firewall.rules(sys.argv[1:])], check=True)
    probe = 'for host; do timeout 20 bash -c ": </dev/tcp/$host/8000" 2>/dev/null && echo $host; done'
    subprocess.run([*inside, "bash", "-c", probe, "-", *{[INTERNET_6, *PRIVATE_6]}])
"""
# A bare namespace stands for a VM's container. The neighbour's address is added once the rules are made.
GUEST_TRIAL = """
import socket, subprocess, sys
from harness_core.sandboxes import firewall

serve = "import socket; server = socket.create_server(('', 5000)); print(flush=True); input()"
with subprocess.Popen(["unshare", "-n", sys.executable, "-c", serve], stdin=-1, stdout=-1, stderr=-3) as vm:
    vm.stdout.readline()
    host = f"ip link add outer up type veth peer inner netns {vm.pid}; ip address add 10.9.0.1/16 dev outer"
    subprocess.run(["sh", "-ec", host], check=True)
    guest = 'ip link set inner up; ip address add 10.9.0.2/16 dev inner; nft "$0"'
    rules = firewall.rules([], has_guest=True) if sys.argv[1] == "guarded" else "list tables"
    subprocess.run(["nsenter", "--net", f"--target={vm.pid}", "sh", "-ec", guest, rules], check=True)
    subprocess.run(["ip", "address", "add", "10.9.0.3/16", "dev", "outer"], check=True)
    for source in ("10.9.0.1", "10.9.0.3"):
        connection = socket.socket(); connection.bind((source, 0)); connection.settimeout(5)
        print(connection.connect_ex(("10.9.0.2", 5000)) == 0)
"""


@pytest.fixture(params=["bubblewrap", "docker"])
def reached(request):
    for program in ("bwrap", "slirp4netns", "ip", "nft"):
        require_program(program)
    backend, apart = Bubblewrap(name="bubblewrap"), ["unshare", "-rn"]
    if request.param == "docker":
        backend, apart = request.getfixturevalue("docker"), in_engines_network()

    def reached(*arguments, **settings):
        given = json.dumps([backend.model_copy(update=settings).record(), *arguments])
        return subprocess.check_output([*apart, sys.executable, "-c", TRIAL, given], text=True).split()

    return reached


def test_a_network_is_the_public_internet_and_what_the_user_allows(reached):
    assert reached(True) == [INTERNET]
    assert reached(True, allow_hosts=("10.9.0.0/16",)) == [INTERNET, MIRROR]


@pytest.mark.parametrize("reached", ["bubblewrap"], indirect=True)
def test_the_stand_ins_answer_without_the_rules_but_not_without_a_network(reached):
    assert reached(True, allow_hosts=("all",)) == [INTERNET, *PRIVATE]
    assert reached(False, allow_hosts=("all",)) == []


@pytest.mark.parametrize("reached", ["docker"], indirect=True)
def test_composed_services_are_held_to_the_same_rules(reached, tmp_path):
    (file := tmp_path / "docker-compose.yaml").write_text(f"services: {{main: {{image: '{BASE_IMAGE}'}}}}")
    assert reached(True, str(file)) == [INTERNET]
    assert reached(False, str(file)) == []


@pytest.mark.parametrize("reached", ["docker"], indirect=True)
def test_the_rules_hold_from_a_services_first_instruction(reached, tmp_path):
    early = {"image": BASE_IMAGE, "volumes": ["seen:/seen"], "environment": {"PROBE": PROBE}}
    early["command"] = ["sh", "-c", 'python3 -c "$$PROBE" >/seen/early']
    main = {
        "volumes": ["seen:/seen"],
        "depends_on": {"early": {"condition": "service_completed_successfully"}},
    }
    (file := tmp_path / "docker-compose.yaml").write_text(
        json.dumps({"services": {"early": early, "main": main}})
    )
    assert reached(True, str(file)) == [INTERNET, INTERNET]


@pytest.mark.parametrize("reached", ["docker"], indirect=True)
def test_the_rules_hold_while_an_image_is_built(reached, tmp_path):
    (tmp_path / "probe.py").write_text(PROBE)
    steps = "COPY probe.py /\nRUN mkdir /seen && python3 /probe.py >/seen/built"
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE_IMAGE}\n{steps}")
    assert reached(True, None, str(tmp_path), program="podman", firewall_builds=True) == [INTERNET] * 2


def test_the_network_of_a_docker_build_holds_against_raw_sockets(docker):
    said = subprocess.check_output([*in_engines_network(), sys.executable, "-c", ROUTED_TRIAL], text=True)
    assert said.split() == [INTERNET, "raw", INTERNET]


@pytest.mark.parametrize(
    ("lines", "is_remote"),
    [
        ("ADD http://a.invalid/b /c", True),
        ("onbuild add --chmod=755 git@a.invalid:b.git /c", True),
        ("ARG FILE\nADD $FILE /c", True),
        ('ADD ["http\\u003a//a.invalid/b","/c"]', True),
        ("A\\\r\n# A comment.\n\nDD a \\\n http://a.invalid/b /c", True),
        ("# escape=`\nRUN echo \\\nADD `\n http://a.invalid/b /c", True),
        ("ADD --chown=a:b a.tgz b $HOME/c\nRUN curl http://a.invalid/b\n# ADD http://a.invalid/b /c", False),
    ],
)
def test_an_add_that_may_name_a_url_is_found_however_it_is_written(lines, is_remote):
    assert bool(remote_add(f"FROM base\n{lines}\n")) == is_remote


async def test_the_engine_fetches_no_url_for_a_build(docker, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE_IMAGE}\nADD http://localhost:1/file /")
    podman = docker.model_copy(update={"program": "podman", "firewall_builds": True})
    with pytest.raises(Ended, match=r"`ADD http://localhost:1/file /` may name a URL.*in a RUN line"):
        async with podman.open(Environment(build_context=tmp_path)):
            pass


async def test_a_build_that_cannot_have_the_rules_is_refused(docker, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE_IMAGE}\nRUN echo unguarded")
    with pytest.raises(Ended, match=r"sandbox.program=podman.*firewall_builds=false"):
        async with docker.model_copy(update={"firewall_builds": True}).open(
            Environment(build_context=tmp_path)
        ):
            pass


def test_a_host_that_is_no_address_or_name_is_refused():
    with pytest.raises(BadInput, match="no scheme and no port"):
        Bubblewrap(name="b", allow_hosts=["all", "a..b"]).check_machine()


@pytest.mark.parametrize(("allowed", "private"), [("all", PRIVATE_6), ("fd12::/16", [MIRROR_6])])
def test_the_rules_hold_over_ipv6_where_the_hosts_neighbours_have_public_addresses(allowed, private):
    for program in ("ip", "nft"):
        require_program(program)
    said = subprocess.check_output(["unshare", "-rn", sys.executable, "-c", TRIAL_6, allowed], text=True)
    assert said.split() == [INTERNET_6, *private]


@pytest.mark.parametrize("rules", ["open", "guarded"])
def test_a_vms_ports_answer_the_host_and_not_its_neighbours(rules):
    for program in ("ip", "nft"):
        require_program(program)
    said = subprocess.check_output(["unshare", "-rn", sys.executable, "-c", GUEST_TRIAL, rules], text=True)
    assert said.split() == ["True", str(rules == "open")]


def test_without_nftables_a_task_is_not_run_offline_and_the_remedies_are_named(monkeypatch):
    monkeypatch.setattr(slirp, "can_connect", lambda: True)
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    said = Bubblewrap().obstacle(Environment(network=True))
    assert "apt install nftables" in said and "allow_hosts=[all]" in said
    assert Bubblewrap().obstacle(Environment()) is None
    assert Bubblewrap(allow_hosts=["all"]).obstacle(Environment(network=True)) is None
