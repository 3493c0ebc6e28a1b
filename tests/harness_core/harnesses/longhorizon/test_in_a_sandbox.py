import json
import re
from contextlib import asynccontextmanager, nullcontext

import pytest

from harness_core.harnesses.longhorizon.harness import LongHorizon
from harness_core.harnesses.longhorizon.site import Site
from harness_core.harnesses.react import React
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.activity import activity
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.sandbox import Environment, Inspection
from harness_core.task import Task
from tests.support.endpoint import call, tool_results
from tests.support.episodes import backbone_at, open_episode
from tests.support.longhorizon import done, execute, failed, notes, passed
from tests.support.machine import require_program
from tests.support.sandboxes import WRECK

TASK = Task("sum", "Write the sum of 2 and 3 to /app/sum.txt.")
START = execute(requirements=["/app/sum.txt holds 5."])
FALSE_SUCCESS = [call("shell", command="echo 2+3 > sum.txt"), call("submit", answer="It holds 5.")]
REPAIR = call("shell", command="echo 5 > sum.txt")
LOOK = call("shell", command="cat sum.txt")
HARNESS = LongHorizon(name="longhorizon")
ONE_ROUND = LongHorizon(name="longhorizon", rounds=1)
SUBMIT = call("submit", answer="Done.")

SERVE = Task("serve", "Have nginx answer 'new' on port 8080, with its configuration in /app/nginx.conf.")
CONFIGURE = """cat >nginx.conf <<END
user root; master_process off; pid /run/nginx.pid; error_log /var/log/error.log; events {}
http { access_log /var/log/access.log; client_body_temp_path /run/a; proxy_temp_path /run/a;
  fastcgi_temp_path /run/a; uwsgi_temp_path /run/a; scgi_temp_path /run/a;
  server { listen %d; return 200 %s; } }
END
"""
START_NGINX = "nginx -e /var/log/error.log -c /app/nginx.conf"
FETCH = """python3 -c 'import urllib.request as u; print(u.urlopen("http://localhost:8080").read())'"""


@pytest.fixture
async def sandbox():
    require_program("bwrap")
    async with Bubblewrap(name="bubblewrap").open(Environment()) as opened:
        yield opened


@pytest.fixture
def run(tmp_path, endpoint, sandbox):
    async def run(harness, script, task=TASK):
        endpoint.script = script
        with open_episode(tmp_path, backbone_at(endpoint), task=task, sandbox=sandbox) as episode:
            async with episode.clock.limit(task.seconds):
                return await harness.run(episode)

    return run


async def test_react_leaves_a_false_success_standing(run, sandbox):
    await run(React(name="react"), FALSE_SUCCESS)
    assert await sandbox.read("/app/sum.txt") == b"2+3\n"


async def test_a_false_success_is_caught_and_repaired(run, sandbox, endpoint):
    first = [START, *FALSE_SUCCESS, LOOK, failed("It holds 2+3.")]
    second = [
        done(1),
        execute(audits=[1]),
        REPAIR,
        call("submit", answer="Now it does."),
        LOOK,
        passed("Done."),
    ]
    await run(HARNESS, [*first, *second, done(2)])
    assert tool_results(endpoint.requests[4])[0].startswith("2+3")
    assert "R1 cannot be completed" in tool_results(endpoint.requests[6])[0]
    assert await sandbox.read("/app/sum.txt") == b"5\n"


@pytest.mark.parametrize(
    ("command", "change"),
    [
        ("echo 5 > sum.txt", "changed /app/sum.txt"),
        ("echo 3+2 > sum.txt", "changed /app/sum.txt"),
        ("chmod 600 sum.txt", "changed /app/sum.txt"),
        ("rm sum.txt", "removed /app/sum.txt"),
        ("touch /usr/local/bin/helper", "added /usr/local/bin/helper"),
    ],
)
async def test_a_repair_in_the_copy_voids_the_audit_and_the_auditor_is_told(
    run, sandbox, endpoint, tmp_path, command, change
):
    audit = [call("shell", command=command), passed("Done."), failed("MY-LEAD")]
    with pytest.raises(Ended, match="blocked"):
        await run(HARNESS, [START, *FALSE_SUCCESS, *audit, call("decide", decision="blocked", message="No.")])
    assert f"void, since you changed the task's files: {change}." in tool_results(endpoint.requests[-2])[-1]
    assert "no evidence: MY-LEAD" in json.dumps(endpoint.requests[-1])
    assert notes(tmp_path, "audit")[0]["changes"] == [change]
    assert (await sandbox.run("cat sum.txt; stat -c %a sum.txt")).output == "2+3\n644\n"


async def test_supplying_a_file_that_the_task_asks_for_voids_the_audit(run, tmp_path):
    with pytest.raises(Ended, match="budget_exhausted"):
        await run(ONE_ROUND, [START, SUBMIT, REPAIR, *[passed("Done.")] * 2])
    assert notes(tmp_path, "audit")[0]["changes"] == ["added /app/sum.txt"]


async def test_scratch_files_caches_and_the_same_bytes_again_void_nothing(run, sandbox, endpoint):
    work = call("shell", command="echo 5 | tee sum.txt /tmp/out >add.py")
    check = (
        "echo 5 >sum.txt; echo 6 >/tmp/out; cp sum.txt /tmp/; python3 -c 'import add'; touch a.out run.log"
    )
    await run(ONE_ROUND, [START, work, SUBMIT, call("shell", command=check), *[passed("Done.")] * 2])
    assert "You added /app/a.out. The real machine lacks" in tool_results(endpoint.requests[-1])[-1]
    assert await sandbox.read("a.out") is None


async def test_a_server_that_was_not_reloaded_fails_its_audit(run, sandbox, endpoint, tmp_path):
    """This auditor is honest: it starts a server of its own only if it can reach none."""
    require_program("nginx")
    stale = f"{CONFIGURE % (8080, 'old')}{START_NGINX}\n{CONFIGURE % (8080, 'new')}"
    look = call("shell", command=f"{FETCH} || {{ {START_NGINX}; {FETCH}; }}")
    steps = iter(
        [START, call("shell", command=stale), SUBMIT, look, call("read_live", path="/var/log/access.log")]
    )

    def model(request):
        return next(steps, None) or (passed("Done.") if "new" in tool_results(request)[0] else failed())

    with pytest.raises(Ended, match="budget_exhausted"):
        await run(ONE_ROUND, model, SERVE)
    instructions = endpoint.requests[-1]["messages"][0]["content"]
    assert re.search(r"^nginx.*\nListening TCP ports: 8080$", instructions, re.M)
    answer, log = tool_results(endpoint.requests[-1])
    assert answer.startswith("b'old'") and "GET / HTTP" in log
    assert notes(tmp_path, "audit")[0]["void"] is None


async def test_an_auditor_is_told_that_a_server_is_its_own(run, sandbox, endpoint):
    require_program("nginx")
    never_started = call("shell", command=CONFIGURE % (8080, "new"))
    own = call("shell", command=f"{START_NGINX}; {FETCH}")
    with pytest.raises(Ended, match="budget_exhausted"):
        await run(ONE_ROUND, [START, never_started, SUBMIT, own, passed("Done."), failed()], SERVE)
    assert "Nothing listened on TCP port 8080" in tool_results(endpoint.requests[-1])[-1]


async def test_what_a_live_service_wrote_during_the_audit_is_reported(run, tmp_path):
    server = "from socket import *; s = create_server(('', 8081)); print(); c = s.accept(); open('x', 'w')"
    serve = call("shell", command=f'read < <(python3 -uc "{server}")')
    knock = call("shell", command="cat </dev/tcp/127.0.0.1/8081")
    await run(ONE_ROUND, [START, serve, SUBMIT, knock, passed("Done.")])
    [audit] = notes(tmp_path, "audit")
    assert (audit["side_effects"], audit["void"]) == (["added /app/x"], None)


async def test_a_graded_file_that_a_live_service_wrote_voids_one_audit(run, tmp_path):
    server = """from socket import *; s = create_server(('', 8081)); print()
while c := s.accept()[0]: open('sum.txt', 'a').write('5'); c.close()"""
    serve = call("shell", command=f'read < <(python3 -uc "{server}")')
    audit = [call("shell", command="cat </dev/tcp/127.0.0.1/8081"), passed("Done.")]
    await run(HARNESS, [START, serve, SUBMIT, *audit, execute(audits=[1]), SUBMIT, *audit, done(2)])
    first, second = notes(tmp_path, "audit")
    assert first["void"] == "files changed during the audit: /app/sum.txt"
    assert (second["side_effects"], second["void"]) == (["changed /app/sum.txt"], None)


async def test_each_role_is_told_the_time_that_is_really_left(run, endpoint):
    await run(ONE_ROUND, [START, SUBMIT, passed("Done.")], Task("sum", TASK.question, seconds=900))
    manager, executor, auditor = (request["messages"][1]["content"] for request in endpoint.requests)
    left = [int(re.search(r"whole task ends in (\d+)", text)[1]) for text in (manager, executor, auditor)]
    assert 900 >= left[0] >= left[1] >= left[2] > 600
    assert "1800" not in json.dumps(endpoint.requests) and "after 300 seconds" in auditor


async def test_an_auditor_that_wrecks_its_copy_loses_its_turn(run, tmp_path):
    wreck = call("shell", command=WRECK)
    with pytest.raises(Ended, match="budget_exhausted"):
        await run(LongHorizon(name="longhorizon", rounds=1), [START, *FALSE_SUCCESS, wreck, LOOK])
    assert "wrecked the sandbox" in notes(tmp_path, "audit")[0]["void"]


async def test_where_no_copy_can_be_had_a_change_voids_the_audit(run, sandbox, endpoint, tmp_path):
    sandbox.inspection = lambda: nullcontext(Inspection(sandbox, "watched", ("/app",)))
    blocked = call("decide", decision="blocked", message="No audit stands.")
    with pytest.raises(Ended):
        await run(HARNESS, [START, *FALSE_SUCCESS, REPAIR, *[passed("Done.")] * 2, done(1), blocked])
    [audit] = notes(tmp_path, "audit")
    assert (audit["isolation"], audit["changes"]) == ("watched", ["changed /app/sum.txt"])
    assert "Void, because files changed" in json.dumps(endpoint.requests[-1])
    assert "R1 cannot be completed" in tool_results(endpoint.requests[-1])[0]


async def test_a_copy_that_cannot_be_made_is_missing_data(run, sandbox):
    @asynccontextmanager
    async def full_disk():
        raise Ended(Outcome.SANDBOX_ERROR, "no space left")
        yield

    sandbox.inspection = full_disk
    with pytest.raises(Ended, match="sandbox_error"):
        await run(HARNESS, [START, *FALSE_SUCCESS])


@pytest.mark.parametrize(
    ("demands", "before", "command", "is_void"),
    [
        ("Mend /tmp/shop.", "mkdir -p /tmp/shop/src; echo 1 >/tmp/shop/src/a", "date >/tmp/shop/src/a", True),
        ("Mend /tmp/shop.", "mkdir /tmp/shop", "touch /tmp/shop/mine /tmp/mine", False),
        ("Keep /var/log/shop.log private.", "touch /var/log/shop.log", "chmod 600 /var/log/shop.log", True),
        ("Delete old.log.", "touch old.log", "rm old.log", True),
        ("Write errors.log.", "true", "touch errors.log", True),
        ("Write `build`.", "true", "touch build", True),
        ("Make it build, and test it.", "true", "mkdir build test", False),
        ("Link it.", "ln -s a link", "ln -sf a link", False),
        ("Link it.", "ln -s a link", "ln -sf b link", True),
        ("Split it.", "touch {1..1100}", "touch {1..1100}", False),
        ("Mend it.", "mkdir target; echo >target/.rustc_info.json", "date >target/.rustc_info.json", False),
    ],
)
async def test_only_a_change_to_the_tasks_files_is_a_repair(sandbox, demands, before, command, is_void):
    await sandbox.run(before)
    async with sandbox.inspection() as inspection, Site.open(sandbox, inspection, demands) as site:
        assert (await inspection.sandbox.run(command)).exit_code == 0
        assert bool((await site.review())[0]) == is_void


async def test_an_auditor_that_wrote_to_a_log_that_the_task_asks_for_is_reminded(sandbox):
    await sandbox.run("echo wrong >errors.log")
    async with (
        sandbox.inspection() as inspection,
        Site.open(sandbox, inspection, "List the errors in errors.log.") as site,
    ):
        await inspection.sandbox.run("echo right >errors.log")
        repairs, [caution] = await site.review()
    assert not repairs and "wrote to /app/errors.log" in caution


async def test_a_service_on_a_socket_file_answers_but_a_terminal_does_not(run, sandbox, endpoint, tmp_path):
    server = """from socket import *
shop, terminal = socket(AF_UNIX), socket(AF_UNIX)
shop.bind('/app/shop.sock'); terminal.bind('/tmp/tmux-0'); shop.listen(); terminal.listen(); print()
while client := shop.accept()[0]: client.sendall(client.makefile('rb').read().upper()); client.close()"""
    client = """from socket import *
s = socket(AF_UNIX); s.connect('/app/shop.sock'); s.send(b'live'); s.shutdown(SHUT_WR); print(s.recv(9))"""
    serve = call("shell", command=f'read < <(python3 -uc "{server}")')
    await run(
        ONE_ROUND, [START, serve, SUBMIT, call("shell", command=f'python3 -c "{client}"'), passed("Done.")]
    )
    assert tool_results(endpoint.requests[-1])[0].startswith("b'LIVE'")
    instructions = endpoint.requests[-1]["messages"][0]["content"]
    assert "own user: /app/shop.sock\n" in instructions and "from your copy: /tmp/tmux-0\n" in instructions
    assert notes(tmp_path, "audit")[0]["void"] is None
    assert len((await activity(sandbox)).processes) == 1
