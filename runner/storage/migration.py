"""Brings a store of an earlier format up to date, before anything is written to it.

Commands that only read need no migration: a column that an old file lacks is read as null.
"""

from pathlib import Path
from typing import Any

import orjson

from evaluators.store import ARTIFACTS, FORMAT_FILE, Store
from harness_core.outcomes import FINAL_OUTCOMES
from harness_core.trace.events import FORMAT_VERSION
from runner.config.stored import OPTION, TARGET, renamed
from runner.storage.files import replace_files, replacing

# Format 1 named our classes by the modules that they then had.
_OPTIONS_OF_FORMAT_1 = {
    "evaluators.benchmarks.aa_lcr.AALCR": "benchmark/aa_lcr",
    "evaluators.benchmarks.custom.Custom": "benchmark/custom",
    "evaluators.benchmarks.longbench.LongBenchV2": "benchmark/longbench_v2",
    "evaluators.benchmarks.officeqa.OfficeQAProV1": "benchmark/officeqa_pro_v1",
    "evaluators.benchmarks.officeqa.OfficeQAProV2": "benchmark/officeqa_pro_v2",
    "evaluators.benchmarks.oracle.Oracle": "harness/oracle",
    "evaluators.benchmarks.osworld.OSWorld": "benchmark/osworld",
    "evaluators.benchmarks.revisions.Revisions": "benchmark/revisions",
    "evaluators.benchmarks.terminal_bench.TerminalBench": "benchmark/terminal_bench",
    "evaluators.benchmarks.terminal_bench.TerminalMini": "benchmark/terminal_mini",
    "evaluators.benchmarks.weavebench.WeaveBench": "benchmark/weavebench",
    "evaluators.benchmarks.weavebench.WeaveBenchSample": "benchmark/weavebench_sample",
    "harness_core.backbones.backbone.Backbone": "backbone/litellm",
    "harness_core.backbones.backbone.OpenAICompatible": "backbone/openai_compatible",
    "harness_core.backbones.local.backbone.Local": "backbone/local",
    "harness_core.corpus.retriever.Retriever": "retriever/bm25",
    "harness_core.harnesses.agent_clis.claude_code.ClaudeCode": "harness/claude_code",
    "harness_core.harnesses.agent_clis.codex.Codex": "harness/codex",
    "harness_core.harnesses.direct.Direct": "harness/direct",
    "harness_core.harnesses.longharness.harness.LongHarness": "harness/longharness",
    "harness_core.harnesses.longharness.verified.harness.VerifiedLongHarness": "harness/longharness_verified",
    "harness_core.harnesses.longhorizon.harness.LongHorizon": "harness/longhorizon",
    "harness_core.harnesses.react.React": "harness/react",
    "harness_core.sandboxes.bubblewrap.Bubblewrap": "sandbox/bubblewrap",
    "harness_core.sandboxes.desktop_vm.DesktopVm": "sandbox/desktop_vm",
    "harness_core.sandboxes.docker.Docker": "sandbox/docker",
}


def current_config(config: Any) -> Any:
    """Converts the stored config of a cell or a grading to the current format, if it is not in it yet."""
    match config:
        # In format 1, the grader `numeric` was OfficeQA's.
        case {
            "benchmark": {"_target_": "evaluators.benchmarks.custom.Custom", "grader": "numeric"} as custom
        }:
            config = config | {"benchmark": custom | {"grader": "officeqa"}}
    return renamed(config, TARGET, OPTION, _OPTIONS_OF_FORMAT_1)


def last_gradings(store: Store) -> dict[str, Any]:
    """The settings of the grader last used on each data set. The most recently graded data set is last."""
    settings: dict[str, Any] = {}
    for row in store.table("graders").sort_by("used_at").to_pylist():
        settings.pop(row["dataset_id"], None)
        settings[row["dataset_id"]] = current_config(orjson.loads(row["settings"]))
    return settings


def migrate(store: Store) -> None:
    """The format number is written last, so an interrupted migration is simply repeated."""
    if int((store.folder / FORMAT_FILE).read_text()) == FORMAT_VERSION:
        return
    for name, column in (("cells", "config"), ("graders", "settings")):
        if rows := store.all_rows(name).to_pylist():
            for row in rows:
                row[column] = orjson.dumps(current_config(orjson.loads(row[column])))
            replace_files(store.folder, name, store.files(name), rows)
    write_format(store.folder)


def write_format(folder: Path) -> None:
    with replacing(folder, FORMAT_FILE) as file:
        file.write(f"{FORMAT_VERSION}\n".encode())


def rename_old_artifacts(store: Store) -> None:
    """Format 1 named an episode's artifacts by its id alone, which another store's run of it would share.

    It is not a step of `migrate`, since a store of format 1 may be copied into one that was migrated.
    """
    if old := [path.name for path in (store.folder / ARTIFACTS).glob("[!.]*") if "-" not in path.name]:
        for row in store.table("episodes", ["episode_id", "outcome", "ended_at"], old).to_pylist():
            if row["outcome"] in FINAL_OUTCOMES and not store.artifacts(row).exists():
                (store.folder / ARTIFACTS / row["episode_id"]).rename(store.artifacts(row))
