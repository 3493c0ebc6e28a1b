"""Finds and downloads the question files that an address such as hf://datasets/OWNER/NAME means."""

import fnmatch
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from evaluators.benchmarks.custom.question_files import QUESTION_SUFFIXES
from evaluators.benchmarks.hub import HubDataset
from harness_core.errors import BadInput

HUB_PREFIX = "hf://"
_ADDRESS = re.compile(r"hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/convert/\w+|refs/pr/\d+|[^/]+))?(?:/(.*))?")
_CARD = "README.md"
_FRONT_MATTER = re.compile(r"\s*---\s*\n(.*?)\n---", re.DOTALL)
# If the data set's card declares no splits, the Hub infers a file's split from these words in its path.
_SPLIT_WORDS = {
    "test": ("test", "testing", "eval", "evaluation"),
    "validation": ("validation", "valid", "dev", "val"),
    "train": ("train", "training"),
}
_NOT_DATA = re.compile(r"(?:.*/)?(?:\..*|dataset_infos?\.json|dataset_dict\.json|config\.json|.*\.txt)")


class QuestionFiles(NamedTuple):
    paths: list[Path]
    # Recorded with each run.
    checksums: dict[str, str]
    gated: bool = False


def fetch_questions(
    address: str, revision: str | None, subset: str | None, split: str | None
) -> QuestionFiles:
    if not (parts := _ADDRESS.fullmatch(address)):
        raise BadInput(f"benchmark.questions: write {address} as hf://datasets/OWNER/NAME[@REVISION][/PATH].")
    repository, in_address, path = parts[1], parts[2] and unquote(parts[2]), (parts[3] or "").strip("/")
    if revision and in_address and revision != in_address:
        raise BadInput(
            f"benchmark.revision is {revision}, but benchmark.questions names {in_address}. Remove one."
        )
    dataset = HubDataset(
        repository, revision or in_address or "main", "Or set benchmark.questions to a local file."
    )
    listed = dataset.file_names()
    names = [name for name in listed if PurePosixPath(name).suffix.lower() in QUESTION_SUFFIXES]
    if path in names:
        chosen = [path]
    else:
        names = [
            name for name in names if not _NOT_DATA.fullmatch(name) and (not path or _matches(name, path))
        ]
        if not names:
            raise BadInput(f"{address} holds no CSV, JSON, Parquet or xlsx file.")
        card = dataset.download(_CARD).file(_CARD).read_text("utf-8", "replace") if _CARD in listed else ""
        subsets = dict(_declared_subsets(card, names)) or {"default": _splits_by_name(names)}
        splits = _pick(subsets, subset, "default", "subset", address)
        chosen = _pick(splits, split, "test", "split", address)
    snapshot = dataset.download(*(re.sub(r"([\[*?])", r"[\1]", name) for name in chosen))
    return QuestionFiles(
        list(map(snapshot.file, chosen)), snapshot.checksums(*chosen), dataset.is_restricted()
    )


def _pick(options: dict[str, Any], given: str | None, usual: str, kind: str, address: str) -> Any:
    name = given or (next(iter(options)) if len(options) == 1 else usual)
    if name not in options:
        lack = f"has no {kind} '{given}'" if given else f"has several {kind}s"
        raise BadInput(f"{address} {lack}. Set benchmark.{kind} to one of: {', '.join(options)}.")
    return options[name]


def _matches(name: str, pattern: str) -> bool:
    """Whether a file's name matches a glob, or lies in the folder that `pattern` names."""
    pattern = pattern.removeprefix("./")
    return any(
        fnmatch.fnmatchcase(name, each) for each in (pattern, pattern.replace("**/", ""), f"{pattern}/*")
    )


def _declared_subsets(card: str, names: list[str]) -> Iterator[tuple[str, dict[str, list[str]]]]:
    """Yields each subset with the files of its splits, as `configs` in the data set's card declares them."""
    import yaml

    try:
        declared = yaml.safe_load(front[1]) if (front := _FRONT_MATTER.match(card)) else None
    except yaml.YAMLError:
        return
    for config in declared.get("configs") or () if isinstance(declared, dict) else ():
        folder = f"{config['data_dir'].strip('/')}/" if config.get("data_dir") else ""
        match config.get("data_files"):
            case [dict(), *_] as entries:
                patterns = {entry["split"]: entry["path"] for entry in entries}
            case dict() as by_split:
                patterns = by_split
            case None:
                patterns = _splits_by_name([name[len(folder) :] for name in names if name.startswith(folder)])
            case for_training:
                patterns = {"train": for_training}
        splits = {}
        for split, globs in patterns.items():
            listed = [globs] if isinstance(globs, str) else globs
            if files := [name for name in names if any(_matches(name, folder + glob) for glob in listed)]:
                splits[str(split)] = files
        if splits:
            yield str(config.get("config_name", "default")), splits


def _splits_by_name(names: list[str]) -> dict[str, list[str]]:
    """Groups files by the split that their path names. If none does, all are `train`, as on the Hub."""
    splits: dict[str, list[str]] = {}
    for name in names:
        words = set(re.split(r"[-._ 0-9/]+", name.lower()))
        if shard := re.fullmatch(r"data/(\w+)-\d{5}-of-\d{5}.*", name):
            splits.setdefault(shard[1], []).append(name)
        elif split := next((split for split, own in _SPLIT_WORDS.items() if words.intersection(own)), None):
            splits.setdefault(split, []).append(name)
    return splits or {"train": names}
