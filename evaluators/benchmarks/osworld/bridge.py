"""Runs inside an OSWorld 2.0 checkout, under its Python, and answers JSON requests, one to a line.

It performs the steps of the checkout's own runner, on a virtual machine that harnessgrid has started.
Requests are numbered. A line with no number is a model call from the checkout, or the reply to one.
"""

import importlib
import json
import os
import re
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

_CALLS_A_MODEL = re.compile(rb"_with_llm|llm_metrics|model_client")


class Host:
    """The connection to harnessgrid. It also serves as the checkout's model back end."""

    def __init__(self) -> None:
        # Move the protocol off stdin and stdout, because tasks print, and start programs that read input.
        self._from, self._to = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # Requests that arrived while waiting for a model's reply.
        self._early: list[Any] = []
        self._asking = threading.Lock()

    def next_request(self) -> Any:
        return self._early.pop(0) if self._early else self._receive()

    def send(self, *fields: Any) -> None:
        print(json.dumps(fields, default=str, skipkeys=True), file=self._to, flush=True)

    def generate(self, prompt: str, images: list[str], *, system: str | None = None) -> str:
        user = {"role": "user", "content": prompt, "images": [Path(path).absolute() for path in images]}
        return self.chat([{"role": "system", "content": system}, user] if system else [user])

    def chat(self, messages: list[dict[str, Any]]) -> str:
        with self._asking:
            self.send(None, messages, None)
            while (line := self._receive())[0] is not None:
                self._early.append(line)
        if line[1] is None:
            raise RuntimeError("the model gave no reply")
        return str(line[1])

    def _receive(self) -> Any:
        return json.loads(self._from.readline() or os._exit(0))


def _phases(task: Any) -> list[dict[str, Any]]:
    return (task.get_phases() or []) if hasattr(task, "get_phases") else []


def _load(path: str) -> Any:
    return importlib.import_module("task_loader").load_task_from_file(path)


def _provider_for(address: str) -> Any:
    """Wraps the running VM. The checkout's own provider would expose the VM's ports on every host network."""

    class Started(importlib.import_module("desktop_env.providers.base").Provider):  # type: ignore[misc]
        def get_ip_address(self, path_to_vm: str) -> str:
            return address

        def finalize_volume(
            self, path_to_vm: str, size: int, os_type: str, controller: Any, setup: Any, password: str
        ) -> None:
            importlib.import_module("desktop_env.providers.volume").expand_guest_volume(
                os_type=os_type, controller=controller, setup_controller=setup, client_password=password
            )

        def start_emulator(self, *_: object) -> None:
            """The VM is already running."""

        def stop_emulator(self, *_: object) -> None:
            """harnessgrid stops the VM itself."""

        def save_state(self, *_: object) -> None:
            raise NotImplementedError("this virtual machine has no snapshots")

        revert_to_snapshot = save_state

    return Started()


class TaskRunner:
    task: Any
    phases: list[dict[str, Any]]
    env: Any

    def __init__(self, host: Host) -> None:
        self._host = host

    def import_itself(self) -> None:
        importlib.import_module("desktop_env.desktop_env")

    def describe(self, path: str) -> dict[str, Any]:
        task = _load(path)
        instructions = [phase["instruction"] for phase in _phases(task)] or [task["instruction"]]
        fields = {name: task.get(name) for name in ("platform", "proxy", "volume_size")}
        date = task.get("task_current_date") or getattr(task, "task_current_date", None)
        user = task.get("user_simulator") or {}
        calls_a_model = user.get("type") == "llm" or bool(_CALLS_A_MODEL.search(Path(path).read_bytes()))
        return {**fields, "instructions": instructions, "date": date and str(date), "judged": calls_a_model}

    def start(self, path: str, address: str, password: str, cache: str, proxy: bool) -> None:
        module: Any = importlib.import_module("desktop_env.desktop_env")
        module.create_vm_manager_and_provider = lambda *_, **__: (None, _provider_for(address))
        # A retry needs a fresh VM, which only the episode's next attempt gets.
        module.MAX_RETRIES = 1
        with suppress(ModuleNotFoundError):  # Without this module, no task can call a model.
            models: Any = importlib.import_module("desktop_env.evaluators.model_client")
            models.create_backend = lambda _: self._host
            os.environ["OSWORLD_EVAL_MODEL_API_KEY"] = "unused, but it must be set"
        self.task = _load(path)
        self.phases = _phases(self.task)
        self.env = module.DesktopEnv(
            provider_name="docker",
            path_to_vm="started by harnessgrid",
            cache_dir=cache,
            headless=True,
            require_a11y_tree=False,
            enable_proxy=proxy,
            client_password=password,
            volume_size=self.task.get("volume_size"),
            force_disable_vnc=True,
            force_disable_recording=True,
        )
        self.env.reset(task_config=self.task)
        if self.phases:
            self.env.instruction = self.phases[0]["instruction"]

    def set_up(self, phase: int) -> None:
        env, step = self.env, self.phases[phase]
        env._step_no = 0
        env._traj_no += 1
        env.action_history.clear()
        step["setup"](env.setup_controller, use_proxy=bool(self.task.get("proxy") and env.enable_proxy))
        time.sleep(step.get("pause_after_setup_seconds", 5) or 0)
        env.instruction = step["instruction"]

    def ask(self, question: str) -> str | None:
        simulator = self.env.user_simulator
        return None if simulator is None else str(simulator.respond(question))

    def evaluate(self, phase: int, gave_up: bool) -> dict[str, Any]:
        self.env.step("FAIL" if gave_up else "DONE", 0)
        if not self.phases:
            result = self.env.evaluate()
            details = result if isinstance(result, dict) else {"score": result}
            return {"score": float(details.get("score", 0)), "details": details, "goes_on": False}
        step = self.phases[phase]
        score = float(step["evaluate"](self.env))
        lowest = step.get("gate_min_score")
        is_stopped = (lowest is not None and score < float(lowest)) or (step.get("gate") and score <= 0)
        return {"score": score, "goes_on": phase + 1 < len(self.phases) and not is_stopped}


def serve() -> None:
    host = Host()
    sys.path.insert(0, str(Path.cwd()))
    bridge = TaskRunner(host)
    while True:
        number, method, arguments = host.next_request()
        try:
            host.send(number, getattr(bridge, method)(**arguments), None)
        except (Exception, SystemExit) as error:
            host.send(number, None, "".join(traceback.format_exception_only(error)).strip())


if __name__ == "__main__":
    serve()
