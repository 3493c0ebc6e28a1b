"""Finds the text files and environment variables that a user's code may read while it runs.

An episode's id is needed before the code runs, so they are found by their names in the source and the
settings. `file_watch` notices the files that this leaves out, but only those that an episode itself opens.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness_core.digests import digest, file_checksum
from harness_core.fingerprint import Fingerprint
from harness_core.secrets import SECRET_VARIABLE

_TEMPLATES = {".j2", ".jinja", ".jinja2", ".prompt"}
_TEXTS = _TEMPLATES | {".csv", ".json", ".jsonl", ".md", ".toml", ".tsv", ".txt", ".xml", ".yaml", ".yml"}
_PROMPT_NAME = re.compile(r"prompt|template|instruction", re.IGNORECASE)
# Names, and modes of `open`, that show that the code writes files.
_WRITER = re.compile(r"(write|save)\w*|(safe_)?dump|to_(csv|json|markdown)|\w*FileHandler|basicConfig")
_WRITING_MODE = re.compile(r"[wax][bt]?\+?")
# A file with one of these words in its name is taken for an output, which a library may write for the code.
_OUTPUT_NAME = re.compile(r"(?<![a-z])(cache|log|output|result)s?(?![a-z])", re.IGNORECASE)
# These variables describe the machine or the job, and often differ between two runs of the same sweep.
_MACHINE_VARIABLE = re.compile(r"HOME|HOSTNAME|PATH|PWD|TMPDIR|USER|(SLURM|XDG)_.*|.*_PROXY", re.IGNORECASE)


def named_inputs(code: Fingerprint, values: Iterable[object]) -> list[str]:
    """Hashes of the files and variables that these values name, and that the code may therefore read."""
    items = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    names = frozenset(str(item) for item in items if isinstance(item, str | Path))
    hashes = [*map(file_checksum, _files_read(code, names)), *map(digest, _variables_read(code, names))]
    return sorted(each[:8] for each in hashes)


def _variables_read(code: Fingerprint, names: frozenset[str]) -> list[tuple[str, str]]:
    if code.own_names.isdisjoint({"environ", "getenv"}):
        return []
    return [
        (name, os.environ[name])
        for name in names & set(os.environ)
        if not (SECRET_VARIABLE.search(name) or _MACHINE_VARIABLE.fullmatch(name))
    ]


def _files_read(code: Fingerprint, names: frozenset[str]) -> set[Path]:
    """A file that the code writes must not count, or each run would start afresh.

    The source does not show which file that is. So if the code writes at all, only the files that are plainly
    prompts count.
    """
    writes = any(map(_WRITER.fullmatch, code.own_names)) or (
        "open" in code.own_names and any(map(_WRITING_MODE.fullmatch, code.literals))
    )

    def is_input(file: Path) -> bool:
        if file.suffix in _TEMPLATES:
            return True
        if _PROMPT_NAME.search("/".join(file.parts[-2:])):
            return not (writes and _OUTPUT_NAME.search(file.stem))
        return not (writes or _OUTPUT_NAME.search(file.stem))

    folders = {Path.cwd(), *(file.parent for file in code.files)}
    named = (file for folder in folders for file in _files_named(folder, names))
    return {file.resolve() for file in named if is_input(file) and os.access(file, os.R_OK)}


def _files_named(folder: Path, names: frozenset[str]) -> Iterator[Path]:
    # Unlike those of `Path`, these functions take any text, such as a long prompt, without an error.
    is_file, is_folder = os.path.isfile, os.path.isdir
    for name in names:
        if (path := folder / name).suffix in _TEXTS and is_file(path):
            yield path
        elif _PROMPT_NAME.search(Path(name).name) and is_folder(path):
            # The code builds the path from parts. If it does not spell the last one out, it may open any.
            inside = [file for file in path.rglob("*") if file.suffix in _TEXTS and file.is_file()]
            yield from [file for file in inside if {file.name, file.stem} & names] or inside
