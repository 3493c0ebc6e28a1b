"""What runs in a sandbox: its processes, and the ports and sockets on which they listen."""

from collections import Counter
from dataclasses import dataclass

from harness_core.sandboxes.output import shortened
from harness_core.sandboxes.sandbox import ROOT, STEP_SECONDS, Sandbox
from harness_core.sandboxes.shell import BOOTSTRAP, IDLE, RUN_INPUT

# An image may have no `ps`. A daemon can overwrite its environment and its title, so every process is listed
# but for this script's own session and the relays of `Sandbox.attach`.
_LIST = r"""
read -r line </proc/$$/stat; set -- ${line##*) }; own=$4; sleep=$(type -P sleep)
for process in /proc/[0-9]*; do
    read -r line <$process/stat || continue
    set -- ${line##*) }
    [[ $4 == "$own" || $1 == Z ]] && continue
    [[ $process == /proc/1 || $process/exe -ef $sleep ]] || echo busy
    grep -qsF HARNESSGRID_ATTACHED= $process/environ && continue
    words=(); while IFS= read -rd '' word || [[ $word ]]; do words+=("$word"); done <$process/cmdline
    title=${words[*]}
    echo "process ${title//$'\n'/ }" | cut -c-1000
done 2>/dev/null
cat /proc/net/tcp* | while read -r _ address _ state _; do
    [[ $state == 0A && $address != 0B00007F:* ]] && echo "port $((16#${address##*:}))"
done
while read -r _ _ _ flags _ _ _ path; do
    [[ $flags == 00010000 && $path == /* ]] && echo "socket $path"
done </proc/net/unix
"""
_TITLE_CHARACTERS = 200
_SUMMARY_BYTES = 6000


@dataclass(frozen=True)
class Activity:
    # Each command line, with the number of processes that have it.
    processes: Counter[str]
    tcp_ports: frozenset[int]
    unix_sockets: tuple[str, ...]
    # Whether anything runs besides process 1 and `sleep`. This goes by executables, as titles can be faked.
    is_busy: bool

    def process_list(self) -> str:
        lines = [title + f" ({count} processes)" * (count > 1) for title, count in self.processes.items()]
        return shortened("\n".join(lines), _SUMMARY_BYTES)


async def activity(sandbox: Sandbox) -> Activity:
    done = await sandbox.run(_LIST, seconds=STEP_SECONDS, cwd="/", user=ROOT)
    found: dict[str, list[str]] = {"process": [], "port": [], "socket": [], "busy": []}
    for line in done.output.split("\n"):
        kind, _, rest = line.partition(" ")
        found.get(kind, []).append(rest.strip())
    titles = [
        "bash (a job left in the background)" if RUN_INPUT in title else title[:_TITLE_CHARACTERS]
        for title in found["process"]
        if not _is_ours(title)
    ]
    ports = frozenset(int(port) for port in found["port"] if port.isdecimal())
    return Activity(Counter(titles), ports, tuple(sorted(set(found["socket"]))), bool(found["busy"]))


def _is_ours(title: str) -> bool:
    """The sandbox's first process, and the shells and `cat` that carry the output of earlier commands."""
    return BOOTSTRAP in title or title.endswith(IDLE) or title in ("cat", "sleep 86400")
