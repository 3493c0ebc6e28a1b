import asyncio
import tarfile

import psutil
import pytest

from evaluators.benchmarks.harbor.benchmark import TerminalBench, TerminalMini
from evaluators.benchmarks.harbor.oracle import Oracle
from evaluators.benchmarks.harbor.release import release_folder
from evaluators.scoring.grader import Ungraded
from harness_core.errors import BadInput
from harness_core.outcomes import Ended
from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from tests.support.containers import BASE_IMAGE
from tests.support.harbor import OFFLINE, REWARD, make_task
from tests.support.machine import shared_data
from tests.support.sandboxes import WRECK


@pytest.mark.parametrize("backend", ["bubblewrap", "docker"])
async def test_on_our_tasks_the_oracle_scores_1_and_doing_nothing_0(backend, request, trial):
    backend, items = request.getfixturevalue(backend), TerminalMini(name="mini").load().items
    assert len(items) == 4 and not any(item.problem or backend.shortfall(item.environment) for item in items)

    async def scores(item):
        async with TerminalMini(name="mini").open_sandbox(item, backend, []) as sandbox:
            return [
                (await trial(item, backend, agent, sandbox))[0] for agent in (None, Oracle(name="oracle"))
            ]

    assert await asyncio.gather(*map(scores, items)) == [[0, 1]] * 4


def test_the_real_task_files_load(bubblewrap):
    benchmark = TerminalBench(name="real", data_dir=shared_data("tasks/terminal-bench-2-1"))
    items = {item.task.id: item for item in benchmark.load().items}
    assert len(items) == 11 and not any(item.problem for item in items.values())
    item = items["fix-git"]
    assert (item.task.seconds, item.environment.memory_mb, item.environment.network) == (900, 2048, True)
    assert item.categories == {"difficulty": "easy", "category": "software-engineering"}
    assert "alexgshaw/fix-git:20260403" in bubblewrap.shortfall(item.environment)
    with pytest.raises(BadInput, match=r"no tests/test\.sh"):
        benchmark.check_task(item, bubblewrap, frozenset())


def test_files_saved_on_windows_and_older_keys_mean_the_same(tmp_path):
    plain = make_task(tmp_path / "a", toml=f"{OFFLINE}memory_mb = 512", **{"instruction.md": "Do\nit.\n"})
    saved = make_task(
        tmp_path / "b",
        toml='\ufeffversion = "1.0"\r\n[environment]\r\nnetwork_mode = "no-network"\r\nmemory = "0.5G"',
        **{
            "instruction.md": "\ufeff<!-- a CANARY -->\r\n# canary too\r\n\r\nDo\r\nit.\r\n",
            "tests/.DS_Store": "x",
        },
    )
    assert (saved.task, saved.environment, saved.content) == (plain.task, plain.environment, plain.content)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"task.toml": "[agent"}, "not valid TOML"),
        ({"task.toml": "[agent]\ntimeout_sec = -1"}, "agent.timeout_sec"),
        ({"task.toml": '[environment]\nallow_internet = "false"'}, "without quotes"),
        ({"task.toml": '[[steps]]\nname = "../x"'}, "steps.0.name"),
        ({"task.toml": '[environment]\nnetwork_mode = "allowlist"'}, "allowed hosts"),
        ({"task.toml": '[agent]\nnetwork_mode = "no-network"'}, "network that changes"),
        ({"environment/docker-compose.yaml": "services: {main: {pid: host}}"}, "pid: not supported"),
        ({"task.toml": '[[environment.mcp_servers]]\nname = "a"'}, "needs a url"),
        ({"instruction.md": "Do it.".encode("utf-16")}, "not UTF-8"),
        ({"instruction.md": "# canary\n"}, "empty"),
    ],
)
def test_a_task_that_cannot_be_run_says_why(tmp_path, files, cause):
    assert cause in make_task(tmp_path, **files).problem


def test_content_covers_what_can_change_a_result_and_no_more(tmp_path):
    base = make_task(tmp_path / "base")
    changes = [{"tests/data": "1"}, {"environment/a": "1"}, {"task.toml": f"{OFFLINE}env.A = 'b'"}]
    contents = {make_task(tmp_path / str(number), **files).content for number, files in enumerate(changes)}
    assert len(contents | {base.content}) == 4
    other = make_task(tmp_path / "other", toml=f"{OFFLINE}[metadata]\na = 1", **{"solution/solve.sh": "true"})
    assert other.content == base.content and other.solution != base.solution


async def test_the_agent_sees_no_tests_or_solution_and_cannot_leave_a_reward(tmp_path, bubblewrap, trial):
    toml = f'artifacts = ["/app/seen"]\n{OFFLINE}'
    item = make_task(tmp_path, f"echo checked; echo 0 >{REWARD}.txt", toml, **{"solution/solve.sh": "true"})
    agent = (
        f"ls /tests /solution {tmp_path} &>seen; echo '{{\"reward\": 1}}' >{REWARD}.json; mkdir {REWARD}.txt"
    )
    score, saved = await trial(item, bubblewrap, agent)
    assert score == 0
    assert (saved / "files/app-seen/seen").read_text().count("No such file") == 3
    assert (saved / "test-stdout.txt").read_text() == "checked\n"


@pytest.mark.parametrize(
    ("test", "score"),
    [
        (f"echo 1 >{REWARD}.txt; exit 7", 1),
        (f'echo 1 >{REWARD}.txt; echo \'{{"reward": 0.25, "speed": 9}}\' >{REWARD}.json', 0.25),
        (f"touch /logs/verifier/ctrf.json; echo 0 >{REWARD}.txt", 0),
        (f"echo = test session starts = /logs/verifier/ctrf.json; echo 0 >{REWARD}.txt", 0),
    ],
)
async def test_the_reward_file_decides(tmp_path, bubblewrap, trial, test, score):
    assert (await trial(make_task(tmp_path, test), bubblewrap))[0] == score


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ("echo broken", "no reward file.*broken"),
        (f": >{REWARD}.txt", "cannot be read"),
        (f"echo nan >{REWARD}.txt", "cannot be read"),
        (f'echo \'{{"reward": "1"}}\' >{REWARD}.json', "cannot be read"),
        (f"false --ctrf /logs/verifier/ctrf.json; echo 0 >{REWARD}.txt", "could not start"),
        (f"python3 -S -m pytest; echo 0 >{REWARD}.txt", "could not start"),
        (f"echo 'error: Failed to spawn: `pytest`'; echo 0 >{REWARD}.txt", "could not start"),
    ],
)
async def test_a_verifier_that_could_not_run_is_missing_data(tmp_path, bubblewrap, trial, test, cause):
    with pytest.raises(Ended, match=f"sandbox_error.*{cause}"):
        await trial(make_task(tmp_path, test), bubblewrap)


@pytest.mark.parametrize(
    "agent",
    [
        "echo 'sleep 60' >program",
        "echo exit >program",
        "echo 'python3 -S -m pytest' >program",
        "touch /tests",
        "cat /dev/zero >fill",
        WRECK,
    ],
)
async def test_an_agent_that_breaks_its_verifier_scores_0(tmp_path, bubblewrap, trial, agent):
    toml = f"{OFFLINE}memory_mb = 32\n[verifier]\ntimeout_sec = {4 if 'sleep' in agent else 60}"
    item = make_task(tmp_path, f". ./program; echo 0 >{REWARD}.txt", toml)
    assert (await trial(item, bubblewrap, agent))[0] == 0


async def test_a_failure_that_passes_is_not_held_against_the_agent(tmp_path, bubblewrap, trial):
    item = make_task(tmp_path, f"rm outage || echo 1 >{REWARD}.txt")
    assert (await trial(item, bubblewrap, "touch outage"))[0] == 1


async def test_a_sandbox_that_was_ended_from_outside_is_missing_data(tmp_path, bubblewrap, trial):
    item, others = make_task(tmp_path), set(psutil.Process().children())
    async with TerminalBench(name="tasks").open_sandbox(item, bubblewrap, []) as sandbox:
        (bwrap,) = set(psutil.Process().children()) - others
        bwrap.children()[0].kill()
        with pytest.raises(Ended, match="sandbox_error"):
            await trial(item, bubblewrap, opened=sandbox)
        assert not await sandbox.is_wrecked()


async def test_a_slow_verifier_and_a_reward_out_of_range_give_no_score(tmp_path, bubblewrap, trial):
    slow = make_task(tmp_path, f"echo 0 >{REWARD}.txt; sleep 60", f"{OFFLINE}[verifier]\ntimeout_sec = 0.1")
    with pytest.raises(Ended, match="took over"):
        await trial(slow, bubblewrap)
    with pytest.raises(Ungraded, match="between 0 and 1"):
        await trial(make_task(tmp_path, f"echo 7 >{REWARD}.txt"), bubblewrap)


async def test_a_host_variable_goes_only_where_it_is_named(tmp_path, bubblewrap, trial, monkeypatch):
    monkeypatch.setenv("JUDGE", "made-up-host-value")
    monkeypatch.setenv("OTHER", "private")
    toml = f"{OFFLINE}env.B = '${{OTHER:-default}}'\n[verifier]\nenv.A = '${{JUDGE}}'"
    item = make_task(tmp_path, f'echo "$(cat seen) $A $B"; echo 1 >{REWARD}.txt', toml)
    with pytest.raises(BadInput, match=r"sandbox.pass_env=\[JUDGE\]"):
        TerminalBench(name="tasks").check_task(item, bubblewrap, frozenset())
    _, saved = await trial(item, Bubblewrap(name="b", pass_env=["JUDGE"]), 'echo "($A)" >seen')
    assert (saved / "test-stdout.txt").read_text() == "() [redacted] default\n"


@pytest.mark.parametrize(("setting", "score"), [("", 0.75), ("min_reward = 1", 0.5)])
async def test_steps_share_a_machine_but_not_their_tests(tmp_path, bubblewrap, trial, setting, score):
    toml = f"{OFFLINE}[[steps]]\nname = 'a'\n{setting}\n[[steps]]\nname = 'b'\nhealthcheck.command = 'ls set'"
    files = {f"steps/{name}/instruction.md": name for name in "ab"}
    files["steps/b/workdir/setup.sh"] = "touch set"
    files["steps/b/tests/test.sh"] = f"[ $(grep -c 'No such' seen) = 2 ] && echo 1 >{REWARD}.txt"
    item = make_task(tmp_path, f"echo 0.5 >{REWARD}.txt", toml, **files)
    assert (await trial(item, bubblewrap, "ls /tests &>>seen"))[0] == score


async def test_a_failed_health_check_stops_the_trial_before_the_agent(tmp_path, bubblewrap, trial):
    toml = f"{OFFLINE}healthcheck = {{command = 'echo x >>n; wc -l n; false', interval_sec = 0}}"
    with pytest.raises(Ended, match="health check failed: 3 n"):
        await trial(make_task(tmp_path, toml=toml), bubblewrap)


@pytest.mark.parametrize("backend", ["bubblewrap", "docker"])
async def test_a_dockerfile_is_built_or_imitated(tmp_path, backend, request, trial):
    backend = request.getfixturevalue(backend)
    dockerfile = f"""FROM {BASE_IMAGE}
        # A comment.
        WORKDIR work
        ENV GREETING="good day" PATH=/work/bin:$PATH
        COPY *.txt data/
        COPY --chmod=755 ["tree", "/opt/tree"]
        RUN cat data/* \\
            /opt/tree/b >both; sleep 777 &
    """
    seen = "$PWD $(cat both) $GREETING ${PATH%%:*} $(stat -c %a /opt/tree/b)"
    seen += "$(grep -lsx 77[7] -z /proc/*/cmdline)"
    test = f'[ "{seen}" = "/work 12 good day /work/bin 755" ] && echo 1 >{REWARD}.txt'
    files = {"environment/Dockerfile": dockerfile, "environment/a.txt": "1", "environment/tree/b": "2"}
    files |= {"environment/answer.txt": "3", "environment/.dockerignore": "# Hidden.\n\n**/*.txt\n!/a.txt"}
    item = make_task(tmp_path, test, **files)
    assert (backend.shortfall(item.environment) is None) == (backend.name == "docker")
    assert (await trial(item, backend))[0] == 1


async def test_here_documents_in_a_dockerfile_are_scripts(tmp_path, bubblewrap, trial):
    lines = ["FROM base", "RUN <<END", "cat >/dev/null", "echo a >a", "END", "RUN cat <<'END' >b", "# b", ""]
    lines += ["from x import y", "END", "RUN echo $((1 << 2)) \\", "# A comment.", "  >c"]
    test = f"cat a b c; echo 1 >{REWARD}.txt"
    item = make_task(tmp_path, test, **{"environment/Dockerfile": "\r\n".join(lines)})
    _, saved = await trial(item, bubblewrap)
    assert (saved / "test-stdout.txt").read_text() == "a\n# b\n\nfrom x import y\n4\n"


def test_the_release_is_unpacked_whole_or_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESSGRID_CACHE", str(tmp_path / "cache"))
    make_task(tmp_path / "release/tasks")
    with tarfile.open(tmp_path / "whole.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "release", "release")
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "whole.tar.gz").read_bytes()[:-6])
    with pytest.raises(BadInput, match="could not be downloaded"):
        release_folder((tmp_path / "cut.tar.gz").as_uri())
    release_folder((tmp_path / "whole.tar.gz").as_uri())
    assert [item.task.id for item in TerminalBench(name="default").load().items] == ["task"]
