"""A script that answers each line of JSON on standard input with the result of the code in it.

It imports the allowed modules once, and forks a child for each piece of code. Before the child runs anything,
it has the kernel take away its files, its network and other processes: by seccomp on Linux, and by Seatbelt
on macOS. Safety rests on that alone, and on nothing that Python code could undo.

It uses only the standard library, so that it starts quickly and forks cheaply.
"""

import ast
import builtins
import ctypes
import errno
import gc
import importlib
import io
import json
import os
import resource
import signal
import struct
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

# The allowed modules import these on first use, when files can no longer be opened.
_IMPORTED_LATE = ("__future__", "_strptime", "_pylong", "annotationlib", "locale", "unicodedata")
# For each processor: its number in <linux/audit.h>, and those of write, mmap, mprotect, munmap, mremap, brk,
# futex, getrandom, clock_gettime, gettimeofday, rt_sigreturn and exit_group. Every other system call fails.
_SYSTEM_CALLS = {
    "x86_64": (0xC000003E, (1, 9, 10, 11, 25, 12, 202, 318, 228, 96, 15, 231)),
    "aarch64": (0xC00000B7, (64, 222, 226, 215, 216, 214, 98, 278, 113, 169, 139, 94)),
}
_PR_SET_NO_NEW_PRIVS, _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 38, 22, 2
_FILE_NAME = "<code>"
_LONGEST_ERROR = 500


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _seccomp_filter() -> _FilterProgram:
    """A classic BPF program over `struct seccomp_data`, as seccomp(2) describes it."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    allow, refuse = 0x7FFF0000, 0x00050000 | errno.EPERM
    processor, calls = _SYSTEM_CALLS[os.uname().machine]
    instructions = [
        (load, 0, 0, 4),
        (jump_if_equal, 0, len(calls) + 1, processor),
        (load, 0, 0, 0),
        *((jump_if_equal, len(calls) - place, 0, call) for place, call in enumerate(calls)),
        (give, 0, 0, refuse),
        (give, 0, 0, allow),
    ]
    return _FilterProgram(len(instructions), b"".join(struct.pack("HBBI", *each) for each in instructions))


class _Printed(io.StringIO):
    """Keeps only the start of what is printed."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self._most = most

    def write(self, text: str) -> int:
        super().write(text[: self._most - self.tell()])
        return len(text)


class _Interpreter:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        self._libc = ctypes.CDLL(None, use_errno=True)
        modules = {name: importlib.import_module(name) for name in settings["modules"]}
        for name in _IMPORTED_LATE:
            with suppress(ImportError):
                importlib.import_module(name)
        # `pow` stays the built-in one.
        self._names = {
            name: getattr(module, name)
            for module in (modules["math"], modules["statistics"])
            for name in getattr(module, "__all__", dir(module))
            if not hasattr(builtins, name) and not name.startswith("_")
        }
        self._names |= {"Fraction": modules["fractions"].Fraction, "Decimal": modules["decimal"].Decimal}
        self._names |= {**modules, "__name__": "__main__", "exit": sys.exit, "quit": sys.exit}
        if sys.platform == "linux":
            self._filter = _seccomp_filter()
            self._size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
            self._libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]

    def answer(self, request: bytes) -> dict[str, str]:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            self._be_the_child(request, writing)
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            written = pipe.read(4 * (self._settings["characters"] + _LONGEST_ERROR) + 1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status in (-signal.SIGKILL, -signal.SIGXCPU):
            return {"text": "", "error": f"the code took more than {self._settings['seconds']} seconds"}
        error, _, text = written.decode(errors="replace").partition("\0")
        return {"text": text, "error": error or ("the code crashed" if status else "")}

    def _be_the_child(self, request: bytes, pipe: int) -> NoReturn:
        status = 1
        try:
            os.closerange(0, pipe)
            self._confine()
            sys.stdin = io.StringIO()
            sys.stdout = sys.stderr = printed = _Printed(self._settings["characters"])
            try:
                self._run(**json.loads(request))
                error = ""
            except SystemExit as raised:
                error = _described(raised) if raised.code else ""
            except BaseException as raised:
                error = _described(raised)
            os.write(pipe, f"{error}\0{printed.getvalue()}".encode(errors="replace"))
            status = 0
        finally:
            os._exit(status)

    def _confine(self) -> None:
        limits = {resource.RLIMIT_CPU: self._settings["seconds"], resource.RLIMIT_CORE: 0}
        if sys.platform == "linux":
            limits[resource.RLIMIT_AS] = self._size + self._settings["bytes"] * 3 // 4
        for kind, most in limits.items():
            resource.setrlimit(kind, (most, most))
        if sys.platform == "linux":
            failed = self._libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or self._libc.prctl(
                _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(self._filter), 0, 0
            )
        else:
            # The profile is spelled out, because the SDK of macOS 27 withdraws the named ones.
            message = ctypes.byref(ctypes.c_char_p())
            failed = self._libc.sandbox_init(b"(version 1)(deny default)", ctypes.c_uint64(0), message)
        if failed:
            raise OSError(ctypes.get_errno(), "the process cannot be confined")

    def _run(self, code: str, inputs: dict[str, Any]) -> None:
        # Leading blank lines are kept, so that an error names the line that the model wrote.
        tree = ast.parse(code.lstrip(" \t"), _FILE_NAME)
        self._check_imports(tree)
        names = self._names | inputs
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, _FILE_NAME, "exec"), names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), _FILE_NAME, "eval"), names)
            if value is not None:
                print(value)

    def _check_imports(self, tree: ast.Module) -> None:
        """Gives a clear error for an unknown module. This is not what keeps the code safe."""
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [each.name for each in node.names] if isinstance(node, ast.Import) else [node.module]
                for name in names:
                    if (name or "").partition(".")[0] not in (*self._settings["modules"], "__future__"):
                        there = ", ".join(self._settings["modules"])
                        raise ModuleNotFoundError(f"there is no module {name!r}. There are: {there}")


def _described(error: BaseException) -> str:
    """Describes an exception, with the innermost line of the model's own code."""
    place, frames = "", error.__traceback__
    while frames:
        if frames.tb_frame.f_code.co_filename == _FILE_NAME:
            place = f" (line {frames.tb_lineno})"
        frames = frames.tb_next
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:_LONGEST_ERROR].replace("\0", "") + place


def main() -> None:
    warnings.simplefilter("ignore")
    interpreter = _Interpreter(json.loads(sys.argv[1]))
    # A child that collected these objects would have to copy their pages.
    gc.freeze()
    trial = json.dumps({"code": f"open({__file__!r})", "inputs": {}}).encode()
    if not interpreter.answer(trial)["error"].startswith("PermissionError"):
        sys.exit("this machine cannot confine a process (by seccomp on Linux, or by Seatbelt on macOS)")
    for request in sys.stdin.buffer:
        print(json.dumps(interpreter.answer(request)), flush=True)


if __name__ == "__main__":
    main()
