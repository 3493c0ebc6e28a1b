"""A real Xvfb screen for tests, and a stand-in for the benchmarks' virtual machine.

The stand-in answers as `desktop_env/server/main.py` of WeaveBench and OSWorld does. Its guest is a bubblewrap
sandbox with a screen, so commands and input are real, but `sudo` only checks the password.
"""

import asyncio
import os
import subprocess
import threading
from contextlib import AsyncExitStack
from pathlib import Path
from shlex import join, quote

import pytest
import six
import Xlib
from aiohttp import web

from harness_core.sandboxes.bubblewrap.backend import Bubblewrap
from harness_core.sandboxes.sandbox import Environment, Mount
from tests.support.machine import lacking, require_program

_SUDO = """#!/bin/bash
read -r given; [ "$given" = "$(cat /etc/password)" ] || { echo Sorry, try again. >&2; exit 1; }
[ "$1 $2 $3 $4 $5" = "-S -p  -H -u" ] || exit 64
shift 6; SUDO_UID=0 exec "$@"
"""
# A window that fills the screen, and logs what reaches it.
RECORDER = """
python3 - <<'END' &
import tkinter
window = tkinter.Tk()
window.geometry("1280x800+0+0")
text = tkinter.Text(window)
text.pack(fill="both", expand=True)
log = open("/tmp/events", "w", buffering=1)
def note(event):
    print(event.type.name, event.num, event.x_root, event.y_root, event.state & 5, file=log)
text.bind("<ButtonPress>", note)
text.bind("<ButtonRelease>", note)
text.bind("<Control-s>", lambda _: open("/tmp/typed", "w").write(text.get("1.0", "end-1c")))
window.wait_visibility()
window.update()
open("/tmp/up", "w")
window.mainloop()
END
until [ -e /tmp/up ]; do kill -0 $! || exit; sleep 0.02; done
"""


def screen_backend():
    for name in ("bwrap", "Xvfb", "xdotool", "scrot"):
        require_program(name)
    if subprocess.run(["/usr/bin/python3", "-c", "import tkinter"], capture_output=True).returncode:
        lacking("needs python3-tk")
    return Bubblewrap(name="bubblewrap")


def judged_by(endpoint):
    return [override.replace("backbone", "judge", 1) for override in endpoint.overrides]


class StandInVm:
    def __init__(self, password="password"):
        self._password = password
        self._backend = screen_backend()
        # The server's fixed limit on one command, which is 120 seconds in the real one.
        self.command_seconds = 120
        # How many of the next replies are lost after their request was carried out.
        self.replies_to_lose = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._stack = AsyncExitStack()

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._stack.aclose(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()

    async def _start(self):
        libraries = [Path(Xlib.__file__).parent, Path(six.__file__)]
        mounts = [Mount(path, f"/opt/libraries/{path.name}") for path in libraries]
        opening = self._backend.open(Environment(desktop=True, workdir="/home/user", memory_mb=4096), mounts)
        self._guest = await self._stack.enter_async_context(opening)
        furnish = f"printf %s {quote(self._password)} >/etc/password; touch /home/user/.Xauthority"
        await self._guest.write("/usr/local/bin/sudo", _SUDO.encode())
        await self._guest.housekeep(f"{furnish}; chmod +x /usr/local/bin/sudo")
        app = web.Application(client_max_size=2**30, middlewares=[self._unreliable])
        app.router.add_post("/execute", self._execute)
        app.router.add_post("/setup/upload", self._upload)
        app.router.add_post("/file", self._file)
        app.router.add_get("/screenshot", self._screenshot)
        app.router.add_post("/screen_size", self._screen_size)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.port = runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    @web.middleware
    async def _unreliable(self, request, handler):
        response = await handler(request)
        if self.replies_to_lose and request.path == "/execute":
            self.replies_to_lose -= 1
            return web.Response(status=502)
        return response

    async def _execute(self, request):
        body = await request.json()
        assert isinstance(body["command"], list) and body["shell"] is False
        # Like `subprocess.run`, it waits for every process that holds the output.
        script = rf"""export HOME=/home/user DISPLAY=:0 PYTHONPATH=/opt/libraries
            errors=$(mktemp -p /dev/shm)
            {join(body["command"])} 2>$errors | cat; printf '\0%s\0' $PIPESTATUS; cat $errors; rm $errors"""
        try:
            async with asyncio.timeout(self.command_seconds):
                output, status, error = (await self._guest.housekeep(script)).decode().rsplit("\0", 2)
        except (TimeoutError, UnicodeDecodeError) as problem:
            return web.json_response({"status": "error", "message": repr(problem)}, status=500)
        return web.json_response(
            {"status": "success", "output": output, "error": error, "returncode": int(status)}
        )

    async def _upload(self, request):
        form = await request.post()
        if not {"file_path", "file_data"} <= set(form):
            return web.json_response({"error": "file_path and file_data are required"}, status=400)
        content = form["file_data"].file.read()
        await self._guest.write(_expanded(form["file_path"]), content)
        return web.Response(text=f"File Uploaded: {len(content)} bytes")

    async def _file(self, request):
        content = await self._guest.read(_expanded((await request.post())["file_path"]))
        if content is None:
            return web.json_response({"error": "File not found"}, status=404)
        return web.Response(body=content)

    async def _screenshot(self, _):
        return web.Response(body=await self._guest.desktop.screenshot(), content_type="image/png")

    async def _screen_size(self, _):
        return web.json_response({"width": self._guest.desktop.width, "height": self._guest.desktop.height})


def _expanded(path):
    return path.replace("$HOME", "/home/user")


@pytest.fixture
def fake_docker(tmp_path, monkeypatch):
    """Puts a `docker` on the path that runs the given `case` branches. Returns a reader of its calls."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def install(branches):
        note = f'printf "%s\\t" "$@" | tr "\\n" " " >>{folder}/log; echo >>{folder}/log'
        (folder / "docker").write_text(f"#!/bin/sh\n{note}\ncase $1 in {branches} esac\n")
        (folder / "docker").chmod(0o755)
        return lambda: [line.split("\t")[:-1] for line in (folder / "log").read_text().splitlines()]

    return install
