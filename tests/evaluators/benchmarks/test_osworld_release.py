import subprocess
import zipfile

import pytest

from evaluators.benchmarks.osworld import release
from evaluators.benchmarks.osworld.checkout import Checkout
from harness_core.digests import file_checksum
from harness_core.errors import BadInput

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


@pytest.fixture
def check(tmp_path, monkeypatch):
    """A made-up release, whose hashes stand in for the real one's."""
    monkeypatch.setenv("HARNESSGRID_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv(release.ASSETS_VARIABLE, raising=False)
    task, disk, hashes = tmp_path / "task_001.py", tmp_path / "disk", tmp_path / release.TASK_HASHES
    task.write_text("task")
    disk.write_text("disk")
    hashes.parent.mkdir()
    hashes.write_text(f'{{"task_001.py": "sha256:{file_checksum(task)}"}}')
    with zipfile.ZipFile(tmp_path / "disk.zip", "w") as archive:
        archive.write(disk)
    for words in (["init"], ["commit", "--allow-empty", "-m", "a"], ["tag", release.TAG]):
        subprocess.run([*GIT, *words], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.setattr(release, "_TASK_HASHES_SHA256", file_checksum(hashes))
    monkeypatch.setattr(release, "_DISK_ZIP_SHA256", file_checksum(tmp_path / "disk.zip"))

    def check():
        assets = Checkout(tmp_path, tmp_path).variables[release.ASSETS_VARIABLE]
        return release.unverified_parts(tmp_path, [task], assets, disk)

    return check


def test_one_release_is_confirmed_and_the_zip_file_is_needed_once(check, tmp_path):
    assert check() == []
    (tmp_path / "disk.zip").unlink()
    assert check() == []


@pytest.mark.parametrize(
    ("change", "part"),
    [
        (f"{' '.join(GIT)} commit --allow-empty -m b", "the checkout"),
        ("echo newer >task_001.py", "task_001.py does not"),
        ("echo >>manifests/task_hashes.json", "task_hashes.json does not"),
        ("echo OSWORLD_FILE_BASE_URL=https://hub.invalid/resolve/main >.env", "at 'main'"),
        ("echo >>disk.zip", "disk.zip does not"),
        ("printf DISK >disk", "disk does not"),
    ],
)
def test_a_part_from_another_release_is_refused(check, tmp_path, change, part):
    subprocess.run(change, shell=True, cwd=tmp_path, check=True, capture_output=True)
    with pytest.raises(BadInput, match=part):
        check()


def test_parts_of_unknown_origin_are_named(check, tmp_path):
    forget = "rm -r .git manifests disk.zip; echo OSWORLD_FILE_BASE_URL=/assets >.env"
    subprocess.run(forget, shell=True, cwd=tmp_path, check=True)
    assert [line.split("its ")[1].split(",")[0] for line in check()] == ["code", "tasks", "assets", "disk"]
