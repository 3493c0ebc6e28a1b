"""What comes out of a sandbox is bounded, and cannot lead anywhere on the host."""

import asyncio
import io
import socket
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.folders import unpack
from harness_core.sandboxes.output import Ends, shortened
from harness_core.sandboxes.sandbox import Environment, TooLarge
from harness_core.sandboxes.shell import Channel
from harness_core.sandboxes.watch import Watch
from tests.support.machine import require_program

NAMES = st.lists(st.sampled_from(["a", "b", "..", ".", "\udcff", "x" * 300]), min_size=1, max_size=3).map(
    "/".join
)
KINDS = st.sampled_from(
    [tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.DIRTYPE, tarfile.FIFOTYPE]
)


def archive_of(members, content=b"text"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, target, len(content) * (kind == tarfile.REGTYPE)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@given(st.lists(st.tuples(NAMES, KINDS, NAMES), max_size=6), st.booleans())
def test_any_archive_makes_only_plain_files_inside_the_folder(members, absolute):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "1/2/3/out")
        folder.mkdir(parents=True)
        members = [(f"{folder.parent}/" * absolute + name, *rest) for name, *rest in members]
        names = unpack(archive_of(members), folder, 1000)
        made = [path for path in Path(scratch).rglob("*") if path.is_symlink() or not path.is_dir()]
        assert set(made) == {folder / name for name in names}
        assert all(folder in path.resolve().parents and path.read_text() == "text" for path in made)


def test_hard_links_count_against_the_bound(tmp_path):
    links = [(f"link{number}", tarfile.LNKTYPE, "a") for number in range(9)]
    with pytest.raises(TooLarge):
        unpack(archive_of([("a", tarfile.REGTYPE, ""), *links], b"x" * 200), tmp_path, 1000)


@given(st.lists(st.text("ab", max_size=12), max_size=8))
def test_the_ends_of_a_stream_do_not_depend_on_its_chunks(chunks):
    ends, whole = Ends(10), "".join(chunks)
    for chunk in chunks:
        ends.add(chunk.encode())
    assert ends.text == shortened(whole, 10)
    assert (
        ends.text == whole if len(whole) <= 10 else ends.text[:5] + ends.text[-5:] == whole[:5] + whole[-5:]
    )


@given(st.text("\x1emx", max_size=12), st.integers(1, 8))
def test_the_end_of_a_command_is_found_wherever_the_stream_is_split(output, size):
    async def received():
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        ours.setblocking(False)
        stream, kept = f"{output}\x1emark042later".encode(), []
        with ours, theirs:
            for start in range(0, len(stream), size):
                theirs.send(stream[start : start + size])
            return await Channel(ours, 1, "\x1emark").finish(kept.append), b"".join(kept)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        assert runner.run(received()) == (42, output.encode())


async def test_a_watched_inspection_finds_each_change_but_not_what_tests_leave():
    require_program("bwrap")
    async with Bubblewrap(name="bubblewrap").open(Environment()) as sandbox:
        await sandbox.run("echo 1 | tee same gone hidden mode.py; touch -d 2020-01-01 hidden; sleep 0.02")
        await sandbox.run("exec 3>>service.log 4<>hidden; sleep 600 &")
        watch = await Watch(sandbox, ["/app", "/tmp"]).start()
        await sandbox.run("cat same; python3 -c 'import mode'; echo served >>service.log")
        assert await watch.changes() == []
        await sandbox.run("rm gone; echo 2 >hidden; touch -d 2020-01-01 hidden; chmod +x mode.py; mkdir new")
        assert list(map(str, await watch.changes())) == [
            "removed /app/gone", "changed /app/hidden", "changed /app/mode.py", "added /app/new",
        ]  # fmt: skip
