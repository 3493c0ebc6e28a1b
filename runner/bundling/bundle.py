"""Writes a config folder from which anyone can run a store's sweep again."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

import orjson
from omegaconf import MISSING, OmegaConf

from evaluators.analysis.cells import LABELS, StoredCell, select
from evaluators.reports.published import read_published
from evaluators.store import Store
from harness_core.dotted import Data
from harness_core.errors import BadInput
from harness_core.files_read import files_read
from harness_core.prompts import Prompt
from harness_core.secrets import REDACTED
from harness_core.source_code import OUR_PACKAGES, package_of
from harness_core.urls import without_own_servers
from runner.bundling.manifest import MANIFEST
from runner.bundling.origin import ABSOLUTE_PATH, is_our_path, module_for, without_keys
from runner.bundling.recording import SOURCES, versions
from runner.bundling.sweeps import Sweep, stored_sweeps
from runner.config.source import GROUPS
from runner.config.stored import TARGET, restored
from runner.storage.migration import last_gradings

_README = Prompt(__file__, "readme.md")
# A shorter question, such as "What year?", could appear in any file by chance.
_SHORTEST_TELLING_QUESTION = 30
_LONGEST_LIST = 500


def write_bundle(store: Store, cells: Sequence[StoredCell], folder: Path) -> list[str]:
    """Bundles the latest version of each harness among `cells`. Returns the notes for the user."""
    folder = folder.expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not empty. Name a folder that is new or empty.")
    latest = select(cells, ["version=latest"]) if cells else []
    if not (sweeps := stored_sweeps(store, latest)):
        raise BadInput(f"{store.folder} has no record of a run of these cells.")
    bundle = _Bundle(store, sweeps)
    _refuse_gated_text(store, bundle.files)
    if outside := [name for name in bundle.files if name.startswith("/") or ".." in name.split("/")]:
        raise BadInput(f"The store names the file {outside[0]}, which would lie outside the bundle.")
    try:
        for name, content in bundle.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
            if content.startswith(b"#!"):
                (folder / name).chmod(0o755)
    except OSError as error:
        raise BadInput(f"The bundle cannot be written: {error}") from None
    notes = [f"In {folder}: {command}" for command in bundle.commands]
    if bundle.data:
        notes.append(f"Data is not included. It goes in: {', '.join(bundle.data.values())}.")
    if older := len(cells) - len(latest):
        notes.append(f"Left out: {older} cells of a harness's older versions. --where can choose them.")
    return notes + bundle.caveats


class _Bundle:
    def __init__(self, store: Store, sweeps: Sequence[Sweep]) -> None:
        self.files: dict[str, bytes] = {}
        self.caveats: list[str] = []
        self.commands: list[str] = []
        # For each path on the user's machine whose content is not bundled, the path that replaces it.
        self.data: dict[str, str] = {}
        self._store = store
        runs = (pair for sweep in sweeps for pair in sweep.runs.items())
        # Oldest first, so that the latest version of a file or a package wins.
        self._runs = dict(sorted(runs, key=lambda pair: pair[1]["name"]))
        self._option_names: dict[tuple[str, bytes], str] = {}
        self._configs = [orjson.loads(text) for each in sweeps for text in chain(*each.options.values())]
        gradings = last_gradings(store)
        origins = [run.get("origins", {}).get(cell.cell_id) for cell, run in self._runs.items()]
        origins += [gradings[cell.dataset_id].get("origin") for cell in self._runs]
        # The runs of format 1 saved no sources, and did not record which values are paths.
        self._lacks_origins = any("origins" not in run for run in self._runs.values())
        self._origins = list(filter(None, origins))
        self._paths = {path: place for each in self._origins for path, place in each["paths"].items()}
        self.caveats += [caveat for each in self._origins for caveat in each["caveats"]]

        experiments = {f"bundle{f'_{n}' * (n > 1)}": sweep for n, sweep in enumerate(sweeps, 1)}
        for name, sweep in experiments.items():
            self._add_experiment(name, sweep)
        self._add_sources()
        self._note_files_read()
        self._add_manifest(experiments)
        pins = self._add_requirements()
        self.caveats = list(dict.fromkeys(self.caveats))
        readme = _README.render(
            version=pins["harnessgrid"],
            python=pins.get("python"),
            commands=self.commands,
            data=list(self.data.values()),
            caveats=self.caveats,
        )
        # The user's own code may have brought a README.md.
        self.files["BUNDLE.md" if "README.md" in self.files else "README.md"] = f"{readme}\n".encode()

    def _add_experiment(self, name: str, sweep: Sweep) -> None:
        swept = {
            group: ",".join(self._add_option(GROUPS[group], config) for config in configs)
            for group, configs in sweep.options.items()
            if configs
        }
        for cell, run in sweep.runs.items():
            # Scores are official under the budget of this name, so the bundle pins it as it was for the run.
            if official := run.get("official_budgets", {}).get(cell.dataset_id):
                self._add_yaml(
                    f"budget/{cell.config['benchmark']['default_budget']}.yaml", restored(official)
                )
        settings = sweep.selection
        if sweep.latest["settings"].get("race"):
            settings |= {
                key: value for key, value in sweep.latest["settings"].items() if key.startswith("race")
            }
        published = [asdict(figure) for figure in read_published([self._store])]
        content = settings | {"hydra": {"sweeper": {"params": swept}}, "published": published}
        title = f"# @package _global_\n# {len(sweep.runs)} cells of a bundled sweep\n"
        self._add_yaml(f"experiment/{name}.yaml", content, title)
        self.commands.append(f"harnessgrid run --config-dir . +experiment={name}")

    def _add_option(self, folder: str, text: bytes) -> str:
        """Adds a config option and returns its name, which must not shadow a built-in option."""
        if (folder, text) not in self._option_names:
            config = orjson.loads(text)
            label = re.sub(r"\W+", "_", config["name"], flags=re.ASCII).lower()[:60]
            count = sum(own == folder for own, _ in self._option_names)
            self._option_names[folder, text] = name = f"bundled_{count + 1}_{label}"
            self._add_yaml(f"{folder}/{name}.yaml", self._portable(restored(config), f"{folder}/{name}.yaml"))
        return self._option_names[folder, text]

    def _add_yaml(self, name: str, content: Data, title: str = "") -> None:
        self.files[name] = (title + OmegaConf.to_yaml(content)).encode()

    def _portable(self, value: Any, file: str) -> Any:
        """Returns a config value with each path of the user's machine replaced."""
        if isinstance(value, list):
            return [self._portable(item, file) for item in value]
        if isinstance(value, dict):
            # A path into our own package is a default, and differs with each install.
            kept = {k: v for k, v in value.items() if not (self._is_path(v) and is_our_path(v))}
            return {k: self._target(v) if k == TARGET else self._portable(v, file) for k, v in kept.items()}
        if self._is_path(value):
            return self._place_of(value)
        return self._scrubbed(value, file) if isinstance(value, str) else value

    def _is_path(self, value: Any) -> bool:
        return isinstance(value, str) and (value in self._paths or (value[:1] == "/" and self._lacks_origins))

    def _place_of(self, path: str) -> str:
        if place := self._paths.get(path):
            return str(place)
        if path not in self.data:
            name = PurePosixPath(path).name
            is_taken = f"data/{name}" in self.data.values()
            self.data[path] = f"data/{len(self.data) + 1}/{name}" if is_taken else f"data/{name}"
        return self.data[path]

    def _target(self, target: str) -> str:
        module, _, name = target.partition(".")
        if package_of(module) not in OUR_PACKAGES and self._lacks_origins:
            self.caveats.append(f"The store lacks the code of {target}. Copy it into the bundle.")
        return f"{module_for(name)}.{name}" if module == "__main__" else target

    def _scrubbed(self, text: str, file: str) -> str:
        text = without_keys(text)
        if (scrubbed := self._without_paths(text)) != text:
            self.caveats.append(f"{file} named a path of your machine, which was replaced. Ids may differ.")
        if REDACTED in text:
            self.caveats.append(f"{file} held a key, which was taken out. Ids may differ.")
        if (shareable := self._without_servers(scrubbed)) != scrubbed:
            self.caveats.append(
                f"{file} named a server that may be private. Put a URL in place of {MISSING} there to run it."
            )
        return shareable

    def _without_servers(self, text: str) -> str:
        return without_own_servers(text, self._configs, MISSING)

    def _without_paths(self, text: str) -> str:
        return ABSOLUTE_PATH.sub(lambda at: self._place_of(at[0]) if at[0] in self._paths else at[0], text)

    def _add_sources(self) -> None:
        hashes: dict[str, str] = {}
        for name, content_hash in (pair for each in self._origins for pair in each["files"].items()):
            if hashes.get(name, content_hash) != content_hash:
                self.caveats.append(
                    f"{name} changed between runs, and this is its last version. Ids may differ."
                )
            hashes[name] = content_hash
        for name, content_hash in hashes.items():
            try:
                content = (self._store.folder / SOURCES / Path(content_hash).name).read_bytes()
            except OSError:
                raise BadInput(
                    f"The store has lost its copy of {name}. Run the sweep again to save it."
                ) from None
            text = self._scrubbed(content.decode(errors="surrogateescape"), name)
            self.files.setdefault(name, text.encode(errors="surrogateescape"))

    def _note_files_read(self) -> None:
        """They are only named, since they may hold keys or answers."""
        readers = {reader for origin in self._origins for reader in origin.get("readers", ())}
        read = (each for reader in readers for each in files_read(self._store.folder, reader))
        names = {Path(each.name).name if each.is_outside else each.name for each in read}
        held = {str(part) for name in self.files for part in (name, *PurePosixPath(name).parents)}
        if lacking := textwrap.shorten(", ".join(sorted(names - held)), _LONGEST_LIST):
            self.caveats.append(f"The code also read these files, which are not bundled: {lacking}.")

    def _add_requirements(self) -> dict[str, str]:
        pins = {name: each for run in self._runs.values() for name, each in run["versions"].items()}
        releases = {run["versions"]["harnessgrid"] for run in self._runs.values()}
        if others := releases - {version("harnessgrid")}:
            pins = versions()
            self.caveats.append(
                f"It was run with harnessgrid {', '.join(sorted(others))}, but the bundle is for "
                f"{pins['harnessgrid']}. Ids may differ."
            )
        pins |= {name: each for origin in self._origins for name, each in origin["packages"].items()}
        # harnessgrid is not on PyPI, where a pin of its name could fetch someone else's package.
        lines = (f"{name}=={pins[name]}\n" for name in sorted(pins.keys() - {"python", "harnessgrid"}))
        self.files["requirements.txt"] = "".join(lines).encode()
        return pins

    def _add_manifest(self, experiments: dict[str, Sweep]) -> None:
        data = {
            cell.dataset_id: {
                "benchmark": cell.benchmark,
                "checksums": run["checksums"][cell.dataset_id],
                "corpora": run.get("corpora", {}).get(cell.dataset_id, []),
            }
            for cell, run in self._runs.items()
        }
        cells = {
            name: {
                cell.cell_id: {label: cell.value(label) for label in LABELS} | {"settings": cell.settings}
                for cell in sweep.runs
            }
            for name, sweep in experiments.items()
        }
        text = orjson.dumps({"data": list(data.values()), "experiments": cells}, option=orjson.OPT_INDENT_2)
        scrubbed = self._without_paths(without_keys(text.decode()))
        self.files[MANIFEST] = self._without_servers(scrubbed).encode()


def _refuse_gated_text(store: Store, files: dict[str, bytes]) -> None:
    """Refuses a bundle that quotes a gated benchmark's question, as a prompt's example might."""
    gated = {
        row["dataset_id"] for row in store.table("cells", ["dataset_id", "gated"]).to_pylist() if row["gated"]
    }
    texts = {name: _words(content.decode(errors="replace")) for name, content in files.items()}
    for task in store.table("tasks", ["dataset_id", "benchmark", "task_id", "question"]).to_pylist():
        if (
            task["dataset_id"] in gated
            and len(question := _words(task["question"])) >= _SHORTEST_TELLING_QUESTION
        ):
            for name in (name for name, text in texts.items() if question in text):
                raise BadInput(
                    f"{name} quotes task {task['task_id']} of {task['benchmark']}, which is gated, so "
                    "nothing was written. Leave the cells that use it out with --where."
                )


def _words(text: str) -> str:
    """The text's words alone, without the line breaks, quotes and escapes of source code."""
    return " ".join(re.findall(r"\w+", text.replace("\\n", " ")))
