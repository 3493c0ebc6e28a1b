"""Mounts for a VM, which shares nothing with its host, so that files are copied in."""

import asyncio
import posixpath
from collections.abc import Sequence
from shlex import quote

from harness_core.outcomes import Ended, Outcome
from harness_core.sandboxes.desktop_vm.sandbox import VmSandbox
from harness_core.sandboxes.folders import upload
from harness_core.sandboxes.sandbox import Mount


async def copy_in(sandbox: VmSandbox, mounts: Sequence[Mount]) -> None:
    for mount in mounts:
        if mount.writable:
            raise Ended(Outcome.SANDBOX_ERROR, f"a VM cannot write to the host's {mount.source}")
        is_folder = mount.source.is_dir()
        await sandbox.make_folder(mount.target if is_folder else posixpath.dirname(mount.target))
        if is_folder:
            await upload(sandbox, mount.source, mount.target)
        elif mount.source.is_file():
            await sandbox.write(mount.target, await asyncio.to_thread(mount.source.read_bytes))
            await sandbox.housekeep(f"chmod {mount.source.stat().st_mode & 0o777:o} {quote(mount.target)}")
