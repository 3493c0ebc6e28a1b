"""The Hub's client reads its address when it is imported, so each load runs in a process of its own."""

import json
import subprocess
import sys

import pytest

from evaluators.benchmarks.officeqa import OfficeQAProV1
from harness_core.errors import BadInput
from tests.support.hub import Hub

PINNED = OfficeQAProV1(name="v1").revision
TEXTS = "treasury_bulletins_parsed/transformed"
NEEDED = {
    "officeqa_pro.csv": b"uid,question,answer\nU1,How much?,42\n",
    f"{TEXTS}/treasury_bulletin_1950_01.txt": b"January",
    f"{TEXTS}/treasury_bulletin_1950_02.txt": b"February",
}
FILES = {**NEEDED, "officeqa_full.csv": b"more", f"{TEXTS}/all.zip": b"zip", "pdfs/1950_01.pdf": b"large"}
LOAD = """
import json, sys
from evaluators.benchmarks.officeqa import OfficeQAProV1
from harness_core.errors import BadInput
try:
    dataset = OfficeQAProV1(name="v1", **json.loads(sys.argv[1])).load()
    texts = [path.read_text() for _, path in dataset.items[0].corpus.files]
    print(json.dumps({"texts": texts, **dataset.checksums}))
except BadInput as error:
    print(json.dumps({"error": str(error)}))
"""


def load(environment, **settings):
    command = [sys.executable, "-c", LOAD, json.dumps(settings)]
    return json.loads(subprocess.check_output(command, env=environment))


def test_a_gated_set_says_what_to_do_and_then_downloads_only_what_is_needed_once(tmp_path):
    with Hub("databricks/officeqa", FILES, PINNED, token="hf_accepted") as hub:
        environment = hub.environment(tmp_path)
        error = load(environment)["error"]
        assert "https://huggingface.co/datasets/databricks/officeqa" in error
        assert "HF_TOKEN" in error
        assert "is gated" in load({**environment, "HF_TOKEN": "hf_of_another_account"})["error"]
        error = load({**environment, "HF_TOKEN": "hf_fine_grained"})["error"]
        assert "HF_TOKEN lacks permission" in error
        assert "connection" not in error

        loaded = load({**environment, "HF_TOKEN": "hf_accepted"})
        assert (loaded["texts"], loaded["revision"]) == (["January", "February"], PINNED)
        assert sorted(hub.downloads) == sorted(NEEDED)

        hub.requests.clear()
        assert load(environment) == loaded
        assert hub.requests == []


def test_a_branch_is_looked_up_once(tmp_path):
    with Hub("databricks/officeqa", FILES, "a" * 40) as hub:
        assert load(hub.environment(tmp_path), revision="main")["revision"] == "a" * 40
        hub.commit = "b" * 40
        assert load(hub.environment(tmp_path), revision="main")["revision"] == "a" * 40


def test_a_revision_that_is_gone_is_named(tmp_path):
    with Hub("databricks/officeqa", FILES, "a" * 40) as hub:
        assert f"no revision '{PINNED}'" in load(hub.environment(tmp_path))["error"]


def test_offline_points_to_a_local_copy(tmp_path):
    with Hub("databricks/officeqa", FILES, PINNED) as hub:
        assert "benchmark.data_dir" in load({**hub.environment(tmp_path), "HF_HUB_OFFLINE": "1"})["error"]


def test_a_local_copy_in_another_layout_names_what_is_missing(tmp_path):
    with pytest.raises(BadInput, match="no folder"):
        OfficeQAProV1(name="v1", data_dir=tmp_path / "absent").load()
    with pytest.raises(BadInput, match=r"has no officeqa_pro\.csv"):
        OfficeQAProV1(name="v1", data_dir=tmp_path).load()
    (tmp_path / "officeqa_pro.csv").write_bytes(NEEDED["officeqa_pro.csv"])
    with pytest.raises(BadInput, match=f"has no {TEXTS}"):
        OfficeQAProV1(name="v1", data_dir=tmp_path).load()


LOAD_QUESTIONS = """
import json, sys
from evaluators.benchmarks.custom.benchmark import Custom
from harness_core.errors import BadInput
for settings in json.loads(sys.argv[1]):
    try:
        dataset = Custom(name="custom", **settings).load()
        answers = [item.key.answer for item in dataset.items]
        print(dataset.checksums["revision"][:3], *answers, *["gated"] * dataset.gated)
    except BadInput as error:
        print(error)
"""
ADDRESS = "hf://datasets/lab/quiz"
CARD = """---
configs:
- config_name: easy
  data_files:
  - split: train
    path: easy/train-*
  - split: test
    path: easy/test-*
- config_name: hard
  data_files: extra/hard.csv
---
# Quiz
"""


def questions_file(answer):
    return f"question,answer\nWhich is {answer}?,{answer}\n".encode()


def load_questions(hub, home, *all_settings):
    command = [
        sys.executable,
        "-c",
        LOAD_QUESTIONS,
        json.dumps([{"questions": ADDRESS} | s for s in all_settings]),
    ]
    return subprocess.check_output(
        command, env=hub.environment(home) | {"HF_TOKEN": hub.token or ""}, text=True
    ).splitlines()


def test_questions_come_from_the_subset_and_split_that_the_card_declares(tmp_path):
    names = ["easy/test-0.csv", "easy/test-1.csv", "easy/train-0.csv", "extra/hard.csv", "unused/big.parquet"]
    files = {name: questions_file(number) for number, name in enumerate(names)} | {"README.md": CARD.encode()}
    cases = [
        ({"subset": "easy"}, "aaa 0 1"),
        ({"subset": "easy", "split": "train", "revision": "a" * 40}, "aaa 2"),
        ({"subset": "hard"}, "aaa 3"),
        ({"questions": f"{ADDRESS}@{'a' * 40}/easy/test-1.csv"}, "aaa 1"),
        ({}, f"{ADDRESS} has several subsets. Set benchmark.subset to one of: easy, hard."),
        (
            {"subset": "easy", "split": "dev"},
            f"{ADDRESS} has no split 'dev'. Set benchmark.split to one of: train, test.",
        ),
        ({"revision": "v2"}, "lab/quiz has no revision 'v2'."),
    ]
    with Hub("lab/quiz", files, "a" * 40) as hub:
        assert load_questions(hub, tmp_path, *(settings for settings, _ in cases)) == [
            line for _, line in cases
        ]
        assert "unused/big.parquet" not in hub.downloads

        hub.commit, hub.requests = "b" * 40, []
        assert load_questions(hub, tmp_path, {"subset": "easy"}) == ["aaa 0 1"]
        assert hub.requests == []


def test_without_a_card_the_names_of_files_tell_their_splits_and_a_gated_set_is_marked(tmp_path):
    files = {"train.csv": questions_file(1), "dev.csv": questions_file(2), "dataset_info.json": b"{}"}
    with Hub("lab/quiz", files, "a" * 40, token="hf_accepted") as hub:
        lines = load_questions(
            hub,
            tmp_path,
            {"split": "validation"},
            {},
            {"questions": f"{ADDRESS}z"},
            {"questions": "hf://quiz"},
        )
    expected = [
        "aaa 2 gated",
        "has several splits",
        "The Hub has no data set lab/quizz",
        "hf://datasets/OWNER/NAME",
    ]
    assert all(part in line for part, line in zip(expected, lines, strict=True))
