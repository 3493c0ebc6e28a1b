import os
from contextlib import asynccontextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluators.benchmarks.weavebench import workspace as weavebench_workspace
from evaluators.benchmarks.weavebench.benchmark import WeaveBench, WeaveBenchSample
from evaluators.benchmarks.weavebench.task_file import parse_task_file
from harness_core.errors import BadInput
from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes import folders
from harness_core.sandboxes.desktop_vm.backend import DesktopVm
from tests.support.desktops import StandInVm, screen_backend
from tests.support.episodes import backbone_at, open_episode
from tests.support.machine import shared_data

TASK = """<!-- resources:
---
-->
---
id: DOC_task_1_note
timeout_seconds: 60
max_steps: 7
unknown: [1]
---
## Prompt
{prompt}

## Expected Behavior
SECRET 答案

## Workspace Path
`/root/elsewhere`

## Env
```
# comment
apt: two words
GREETING="hello there"
PATH=/opt/tools:$PATH
SHARED
UNSHARED
```

## Warmup
```bash
{warmup}
```
"""


def task_text(prompt="Write a note.", warmup="## a comment\ncat given.txt tmp/extra.txt >warm.txt"):
    return TASK.format(prompt=prompt, warmup=warmup)


def data_set(folder, text=None):
    workspace = "tasks/workspace/DOC/task_1_note"
    files = {
        "tasks/DOC/DOC_task_1_note.md": text or task_text(),
        f"{workspace}/exec/given.txt": "given\n",
        f"{workspace}/tmp/extra.txt": "extra\n",
        f"{workspace}/gt/expected.json": "SECRET",
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode())
    return folder


def only_item(folder):
    (item,) = WeaveBench(name="w", data_dir=folder).load().items
    return item


def test_a_task_as_windows_saves_it_is_the_same_task(tmp_path):
    clean = only_item(data_set(tmp_path / "clean"))
    saved = only_item(data_set(tmp_path / "saved", "\ufeff" + task_text().replace("\n", "\r\n")))
    assert (saved.task, saved.content, saved.key) == (clean.task, clean.content, clean.key)
    assert (clean.task.id, clean.task.question, clean.task.seconds) == (
        "DOC_task_1_note",
        "Write a note.",
        None,
    )
    assert clean.categories == {"domain": "DOC"}
    assert "SECRET" not in repr((clean.task, clean.private)) and "SECRET" in clean.key.extra["task_file"]


@pytest.mark.parametrize("name", ["WEB_task_1_mockup_pixel_diff", "DOC_task_2_pdf_form_fill"])
def test_real_prompts_come_through_whole(name):
    prompt = shared_data(f"tasks/weavebench/{name}/prompt.md").read_text().strip()
    assert parse_task_file(task_text(prompt)).prompt == prompt


def test_a_heading_in_a_fence_is_text_unless_the_fence_is_left_open():
    fenced = "Write:\n```md\n## Findings\n```\nThen stop."
    assert parse_task_file(task_text(fenced)).prompt == fenced
    assert parse_task_file(task_text("Write:\n```md\n## Solution\nSECRET")).prompt == "Write:\n```md"


@given(st.lists(st.sampled_from(["```", "```py", "## Notes", "### Sub", "---", "<!--", "-->", "text", ""])))
def test_no_prompt_brings_the_solution_with_it(lines):
    task = parse_task_file(task_text("\n".join(["Do it.", *lines])))
    assert "SECRET" not in task.prompt and task.warmup.endswith(">warm.txt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("## Prompt\nHi", "front matter"),
        ("<!-- a -->" * 50_000, "front matter"),
        ("---\nid: [\n---\n## Prompt\nHi", "not YAML"),
        ("---\nmax_steps: many\n---\n## Prompt\nHi", "max_steps"),
        ("---\n---\n## Task\nHi", "no `## Prompt`"),
    ],
    ids=range(5),
)
def test_a_broken_task_file_names_its_cause(tmp_path, text, cause):
    assert cause in only_item(data_set(tmp_path, text)).problem


def test_a_folder_that_is_not_the_data_set_is_refused(tmp_path):
    with pytest.raises(BadInput, match="same layout as wanlilll/WeaveBench"):
        only_item(tmp_path)


def test_a_task_cannot_name_a_host_folder_as_its_workspace(tmp_path):
    (tmp_path / "private/exec").mkdir(parents=True)
    text = task_text().replace("/root/elsewhere", str(tmp_path / "private")).replace("1_note", "2_other")
    dataset = WeaveBench(name="w", data_dir=data_set(tmp_path / "data", text)).load()
    assert dataset.items[0].private["workspace"] is None and "no workspace" in dataset.notes[-1]


def test_the_hubs_cache_of_links_is_the_same_data_set(tmp_path):
    plain = data_set(tmp_path / "blobs")
    for file in (path for path in plain.rglob("*") if path.is_file()):
        (link := tmp_path / "snapshot" / file.relative_to(plain)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(file, link.parent))
    linked = only_item(tmp_path / "snapshot")
    assert linked.content == only_item(plain).content
    assert not (linked.private["workspace"] / "exec/given.txt").is_symlink()


@pytest.fixture
def started(tmp_path, endpoint):
    @asynccontextmanager
    async def start(backend, text=None):
        # The sample's class has the same steps, and asks for no network.
        benchmark = WeaveBenchSample(name="w", data_dir=data_set(tmp_path / "data", text))
        (item,) = benchmark.load().items
        async with benchmark.open_sandbox(item, backend, []) as sandbox:
            with open_episode(tmp_path, backbone_at(endpoint), sandbox=sandbox) as episode:
                await benchmark.prepare(item, episode, 0)
                yield episode, lambda: benchmark.collect(item, episode, 0, {}, tmp_path / "artifacts")

    return start


@pytest.fixture(params=["bubblewrap", "vm"])
def backend(request):
    if request.param == "bubblewrap":
        yield screen_backend().model_copy(update={"pass_env": ("SHARED",)})
    else:
        with StandInVm() as vm:
            yield DesktopVm(name="vm", url=vm.url, pass_env=("SHARED",))


def stored(folder):
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


async def test_the_workspace_is_set_up_and_only_deliverables_leave_it(
    started, backend, tmp_path, monkeypatch
):
    monkeypatch.setenv("SHARED", "yes")
    monkeypatch.setenv("UNSHARED", "a key of the host's")
    (tmp_path / "host-file").write_text("the host's")
    async with started(backend) as (episode, collect):
        seen = await episode.sandbox.run(
            'echo "$GREETING|${PATH%%:*}|$SHARED|$UNSHARED"; grep -rs SECRET . /tmp/.task*'
        )
        assert seen.output == "hello there|/opt/tools|yes|\n"
        assert episode.budget.turns == 7
        await episode.sandbox.run(f"""
            mkdir -p results/node_modules logs out big
            echo kept >results/same.txt; echo lost >same.txt; echo dash >-rf; echo deep >out/deep.txt
            touch results/node_modules/x logs/x README.md .env big/{{1..501}}; mkfifo pipe
            ln -s {tmp_path}/host-file link; ln -s {tmp_path} results/folder
            echo exit >/tmp/.task-variables""")
        assert (await collect()).data == {"remarks": []}
    assert stored(tmp_path / "artifacts") == {
        "gt/expected.json": "SECRET",
        "results/given.txt": "given\n",
        "results/warm.txt": "given\nextra\n",
        "results/same.txt": "kept\n",
        "results/-rf": "dash\n",
        "results/out/deep.txt": "deep\n",
    }


@pytest.mark.parametrize(
    ("command", "remark", "kept"),
    [
        ("mkdir results; touch results/{1..2001}", "more than 2,000 files", set()),
        ("head -c 200000 /dev/zero >film.mp4", "film.mp4", {"given.txt", "warm.txt"}),
        ("rm -rf /tmp_workspace; touch /tmp_workspace", None, set()),
    ],
    ids=["too many", "too large", "destroyed"],
)
async def test_an_agents_excess_is_for_the_judge_to_weigh(
    started, tmp_path, monkeypatch, command, remark, kept
):
    monkeypatch.setattr(folders, "MOST_BYTES", 100_000)
    async with started(screen_backend()) as (episode, collect):
        await episode.sandbox.run(command)
        remarks = (await collect()).data["remarks"]
    assert remark in remarks[0] if remark else not remarks
    assert set(stored(tmp_path / "artifacts/results")) == kept


async def test_a_failed_warm_up_is_missing_data(started):
    with pytest.raises(Ended, match=r"warm-up ended with status 1: no such package$") as ended:
        async with started(screen_backend(), task_text(warmup="echo no such package; false\necho went on")):
            pass
    assert ended.value.outcome == Outcome.SANDBOX_ERROR


def test_warm_ups_that_name_conda_get_the_systems_programs():
    script = "~/miniconda3/envs/eval/bin/pip install x; /root/miniconda3/envs/eval/bin/python3 y"
    assert weavebench_workspace.without_conda(script) == "pip3 install x; python3 y"
