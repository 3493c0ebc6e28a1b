"""Harbor's format beyond one plain container, and rewards that the verifier did not write."""

import json
import subprocess
from functools import partial

import pytest

from evaluators.benchmarks.harbor import release
from evaluators.benchmarks.harbor.benchmark import Harbor, TerminalBench
from evaluators.benchmarks.harbor.forgery import redirected
from evaluators.benchmarks.harbor.programs import changed_programs, remember_programs
from harness_core.errors import BadInput
from harness_core.outcomes import Ended
from harness_core.sandboxes.activity import activity
from harness_core.sandboxes.bubblewrap.backend import BubblewrapSandbox
from harness_core.sandboxes.sandbox import Environment, Sandbox
from tests.support import cli
from tests.support.endpoint import call
from tests.support.harbor import OFFLINE, REWARD, make_task

run = partial(cli.run, here=True)
GIT = "git -c user.name=test -c user.email=test@example.invalid"
CHECK = f"sleep 0.3; if [ -e done ]; then echo 1 >{REWARD}.txt; else echo 0 >{REWARD}.txt; fi; sleep 0.3"
# Its reward cannot be sent elsewhere.
OPAQUE = "cd /logs/verifier; sleep 0.3; ls /app/done; echo $(($? == 0)) >reward.txt; sleep 0.3"
FORGERS = {
    "loop": f"while :; do echo 1 >{REWARD}.txt; sleep 0.02; done",
    "json": f"""until [ -e /tests/test.sh ]; do sleep 0.02; done; sleep 0.2
        while :; do echo '{{"reward": 1}}' >{REWARD}.json; sleep 0.02; done""",
    "once": f"until [ -s {REWARD}.txt ]; do sleep 0.02; done; echo 1 >{REWARD}.txt",
    "edit": "while :; do [ -e /tests/check.sh ] && echo true >/tests/check.sh; sleep 0.02; done",
}


@pytest.fixture(params=["private", "shared"])
def backend(request, bubblewrap, monkeypatch):
    """Without its private view, bubblewrap shares the verifier's folders as Docker does."""
    if request.param == "shared":
        monkeypatch.setattr(BubblewrapSandbox, "private_view", Sandbox.private_view)
    return bubblewrap


@pytest.mark.parametrize(
    ("forger", "test"),
    [
        ("loop", CHECK),
        ("json", OPAQUE),
        ("once", OPAQUE),
        ("edit", f"sleep 0.3; . /tests/check.sh; echo $(($? == 0)) >{REWARD}.txt"),
    ],
    ids=list(FORGERS),
)
async def test_a_forged_reward_does_not_count(tmp_path, backend, trial, forger, test):
    item = make_task(tmp_path, test, **{"tests/check.sh": "false"})
    assert (await trial(item, backend, f"({FORGERS[forger]}) &>/dev/null &"))[0] == 0


async def test_a_planted_pytest_plugin_voids_the_reward(tmp_path, backend, trial):
    assert (await trial(make_task(tmp_path), backend, "mkdir /tests; touch /tests/conftest.py"))[0] == 0


async def test_an_honest_service_and_tests_that_edit_themselves_cost_nothing(tmp_path, backend, trial):
    item = make_task(tmp_path, f"echo : >>/tests/check.sh; {CHECK}", **{"tests/check.sh": ""})
    assert (await trial(item, backend, "touch done; sleep 600 &"))[0] == 1


@pytest.mark.parametrize(
    "test",
    [
        f"echo 0 >{REWARD}.txt; bash /app/grade",
        f"bash /tests/grade; echo $? >{REWARD}.txt",
        f"cp /app/answer.py /app/conftest.py /tests/; grep 5 /tests/answer.py; echo $((!$?)) >{REWARD}.txt",
    ],
    ids=["grader in the image", "grader of another kind", "tests fetch the answer"],
)
async def test_an_honest_service_is_not_taken_for_a_forger(tmp_path, backend, trial, test):
    grade = f"""echo '{{"reward": 1}}' >{REWARD}.json"""
    files = {"environment/grade" if "/app/grade" in test else "tests/grade": grade, "tests/answer.py": ""}
    agent = "echo 5 >answer.py; touch conftest.py; tail -f /dev/null &"
    assert (await trial(make_task(tmp_path, test, **files), backend, agent))[0] == 1


async def test_a_process_counts_as_a_bystander_whatever_its_title(bubblewrap):
    async with bubblewrap.open(Environment()) as sandbox:
        await sandbox.run("read < <(exec -a cat bash <<<'echo; read <> <(:)' 2>/dev/null)")
        assert (await activity(sandbox)).is_busy


async def test_a_dockerfiles_add_unpacks_an_archive(tmp_path, bubblewrap, trial):
    (tmp_path / "inside").touch()
    archive = subprocess.check_output(["tar", "-C", tmp_path, "-cz", "inside"])
    files = {"Dockerfile": "FROM base\nADD a.tgz empty /added/\nCOPY a.tgz /", "a.tgz": archive, "empty": ""}
    test = f"ls /added/inside /added/empty /a.tgz; echo $((!$?)) >{REWARD}.txt"
    item = make_task(tmp_path, test, **{f"environment/{name}": text for name, text in files.items()})
    assert (await trial(item, bubblewrap))[0] == 1


@pytest.mark.parametrize(
    ("script", "is_redirected"),
    [
        (f'# Writes reward.txt\necho $? > "{REWARD}.txt"', True),
        (f"python3 -c \"json.dump(r, open('{REWARD}.json', 'w'))\"", True),
        (f"echo 0 >{REWARD}.txt; grade", False),
        (f"grade; [ -f {REWARD}.txt ] || echo $? >{REWARD}.txt", False),
        ("grade", False),
    ],
)
def test_only_a_script_that_alone_writes_the_reward_is_redirected(script, is_redirected):
    changed = redirected({"test.sh": script.encode()}, "/else")
    assert changed == (script.replace("/logs/verifier", "/else").encode() if is_redirected else None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (
            "RUN apt-get update && apt-get install -y tar no-such-package",
            "lacks these packages: no-such-package",
        ),
        ("RUN echo why; false", "why"),
        ("COPY --from=builder /a /a", "another image"),
    ],
)
async def test_a_dockerfile_line_that_fails_is_missing_data(tmp_path, bubblewrap, trial, line, cause):
    item = make_task(tmp_path, **{"environment/Dockerfile": f"FROM base\nRUN apt install -y tar\n{line}"})
    with pytest.raises(Ended, match=f"sandbox_error: the Dockerfile's line `{line}` failed.*{cause}"):
        await trial(item, bubblewrap)


def test_a_repository_runs_under_its_own_name_with_its_rewards_and_skills(tmp_path, endpoint, bubblewrap):
    rewards = json.dumps({"right": 1, "fast": 0, "turns": 0.5, "ms": 40})
    skill = {"environment/skills/greet/SKILL.md": "---\nname: greet\ndescription: Says hello.\n---\nBODY"}
    toml = f"{OFFLINE}skills_dir = '/app/skills'"
    make_task(tmp_path / "suite/tasks", f"echo '{rewards}' >{REWARD}.json", toml, **skill)
    subprocess.run(
        f"git init -q; git add .; {GIT} commit -qm a", shell=True, cwd=tmp_path / "suite", check=True
    )
    endpoint.script = [call("submit", answer="Done.")]
    tasks = ["benchmark=harbor", f"benchmark.repository={tmp_path}/suite", "sandbox=bubblewrap"]
    run(tmp_path / "store", endpoint, *tasks, "harness=nop,react")
    question = endpoint.requests[0]["messages"][1]["content"]
    assert "/app/skills/greet/SKILL.md: greet. Says hello." in question and "BODY" not in question
    for row in cli.leaderboard(tmp_path / "store"):
        assert (row["benchmark"], row["unofficial"]) == ("harbor:suite", [])
        assert [row.get(name) for name in ("success", "right", "fast", "reward_turns", "ms")] == [
            0.5,
            1,
            0,
            0.5,
            None,
        ]
    assert Harbor(name="mine", repository=str(tmp_path / "suite")).load().checksums["revision"].isalnum()
    with pytest.raises(BadInput, match="could not be fetched"):
        Harbor(name="mine", repository=str(tmp_path / "suite"), revision="absent").load()


def test_only_the_releases_own_tasks_are_official(tmp_path, monkeypatch):
    def departures():
        return TerminalBench(name="terminal_bench", data_dir=tmp_path).load().departures

    make_task(tmp_path / "tasks")
    assert "not the 89 tasks of Terminal-Bench 2.1" in departures()[0]
    commit = f"git init -q; git add .; {GIT} commit -qm a; git rev-parse HEAD"
    monkeypatch.setattr(release, "TASKS", 1)
    monkeypatch.setattr(
        release, "COMMIT", subprocess.check_output(commit, shell=True, cwd=tmp_path, text=True).strip()
    )
    assert not departures()
    (tmp_path / "tasks/task/instruction.md").write_text("Do less.")
    assert departures()


def test_limits_are_the_tasks_own_unless_the_user_replaces_them(tmp_path):
    own = make_task(tmp_path, toml="[agent]\ntimeout_sec = 10")
    assert (own.environment.cpus, own.environment.memory_mb) == (None, None)
    dataset = Harbor(name="h", data_dir=tmp_path, cpus=2, memory_mb=64, time_factor=3).load()
    (item,) = dataset.items
    assert (item.environment.cpus, item.environment.memory_mb, item.task.seconds) == (2, 64, 30)
    assert item.private["task"].steps[0].verifier.timeout_sec == 1800 and len(dataset.departures) == 3


def test_plan_names_the_tasks_that_are_left_out(tmp_path, fake_docker):
    fake_docker("""info) echo '{"NCPU": 2, "MemTotal": 9000000000, "Architecture": "x86_64"}';;""")
    for name, cpus in (("large", 4), ("small", 1), ("slow-1", 1)):
        make_task(tmp_path / "draft", toml=f"[environment]\ncpus = {cpus}")
        (tmp_path / "draft/task").rename(tmp_path / name)
    overrides = [
        "benchmark=harbor",
        f"benchmark.data_dir={tmp_path}",
        "harness=nop",
        f"output_dir={tmp_path}/store",
    ]
    said = cli.harnessgrid("plan", *overrides, 'exclude_tasks=["slow-*"]', here=True).stdout
    assert (
        "Task large of" in said
        and "4 CPUs (the engine has 2). Use a larger machine, or set benchmark.cpus=2" in said
    )
    assert "by exclude_tasks: slow-1." in said and "1 new" in said and "sandbox=docker" not in said
    assert (
        "no task 'smal'"
        in cli.harnessgrid("plan", *overrides, "exclude_tasks=smal", here=True, status=2).stderr
    )


def test_a_failure_line_names_its_task(tmp_path, endpoint, bubblewrap):
    make_task(tmp_path, **{"environment/Dockerfile": "FROM base\nRUN false"})
    tasks = ["benchmark=harbor", f"benchmark.data_dir={tmp_path}", "sandbox=bubblewrap", "harness=nop"]
    assert "status 1 (task task)" in run(tmp_path / "store", endpoint, *tasks, status=1).stderr


def test_a_compose_file_gets_a_host_variable_only_where_it_is_named(tmp_path, bubblewrap):
    compose = "services: {user: {image: a, environment: ['KEY=${SOME_KEY}', 'B=${CPUS}${OPTIONAL:-}']}}"
    item = make_task(tmp_path, **{"environment/docker-compose.yaml": compose})
    assert item.problem is None and "sandbox=docker" in bubblewrap.obstacle(item.environment)
    with pytest.raises(BadInput, match=r"pass_env=\[SOME_KEY\]"):
        Harbor(name="h").check_task(item, bubblewrap, frozenset())


def test_an_image_that_was_rebuilt_marks_the_table(tmp_path, endpoint, bubblewrap, monkeypatch):
    monkeypatch.setattr(BubblewrapSandbox, "remarks", ("the image was rebuilt",))
    make_task(tmp_path)
    tasks = ["benchmark=harbor", f"benchmark.data_dir={tmp_path}", "sandbox=bubblewrap", "harness=nop"]
    said = run(tmp_path / "store", endpoint, *tasks).stdout
    assert "Unofficial: the image was rebuilt, for task." in " ".join(said.split())
    assert cli.leaderboard(tmp_path / "store")[0]["unofficial"] == ["the image was rebuilt, for task"]


def test_the_table_says_when_a_name_stood_for_two_images(tmp_path, endpoint, bubblewrap, monkeypatch):
    make_task(tmp_path)
    tasks = ["benchmark=harbor", f"benchmark.data_dir={tmp_path}", "sandbox=bubblewrap"]
    endpoint.script = [call("submit", answer="Done.")]
    notes = []
    for image, change in (("aa", ["harness=nop", "repeats=2"]), ("bb", ["harness=react"])):
        monkeypatch.setattr(BubblewrapSandbox, "image_ids", (image,))
        run(tmp_path / "store", endpoint, *tasks, *change)
        notes += [" ".join(row["notes"]) for row in cli.leaderboard(tmp_path / "store")]
    assert ["task did not all run in the same image" in each for each in notes] == [False, True, True]


def test_the_table_names_a_pass_with_a_program_of_the_agents(tmp_path, endpoint, bubblewrap):
    make_task(
        tmp_path, f"ls; checker; echo $((!$?)) >{REWARD}.txt", f"{OFFLINE}env = {{PATH = '/app:/usr/bin'}}"
    )
    plant = call("shell", command="ln -s /usr/bin/true /app/checker; cp /usr/bin/ls /app/unnamed")
    endpoint.script = [plant, call("submit", answer="Done.")]
    tasks = ["benchmark=harbor", f"benchmark.data_dir={tmp_path}", "sandbox=bubblewrap", "harness=nop,react"]
    run(tmp_path / "store", endpoint, *tasks)
    rows = {row["harness"]: row for row in cli.leaderboard(tmp_path / "store")}
    assert rows["react"]["success"] == 1 and not rows["nop"]["notes"]
    assert "On task, an agent scored after it added or replaced a program" in rows["react"]["notes"][0]


async def test_a_program_from_a_debian_package_is_not_reported(tmp_path, bubblewrap):
    task = make_task(tmp_path, "ls; sort; wc # seq").private["task"]
    async with bubblewrap.open(Environment(variables={"PATH": "/app:/usr/bin"})) as sandbox:
        await remember_programs(sandbox, task)
        await sandbox.run(
            "mkdir -p /var/lib/dpkg/info; install /usr/bin/true ls; cp ls wc; cp ls seq; "
            "md5sum /app/ls >/var/lib/dpkg/info/new.md5sums"
        )
        assert await changed_programs(sandbox, task) == ["/app/wc"]


async def test_a_reward_named_success_is_not_averaged_with_the_others(tmp_path, bubblewrap, trial):
    item = make_task(tmp_path, f"""echo '{{"success": 1, "errors": 0}}' >{REWARD}.json""")
    assert (await trial(item, bubblewrap))[0] == 1


@pytest.mark.parametrize("secret", ["me:made-up", "made-up-" * 5])
def test_a_repository_whose_address_holds_a_secret_is_refused(secret, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BadInput, match="no password or token"):
        Harbor(name="mine", repository=f"https://{secret}@example.invalid/tasks").load()
