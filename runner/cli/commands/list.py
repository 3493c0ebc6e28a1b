"""`harnessgrid list`"""

import argparse
from pathlib import Path

from harness_core.errors import BadInput, nearest
from runner.cli.commands.options import add_config_dir
from runner.config.source import GROUPS, ConfigSource


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", metavar="GROUP", help="List only this group, such as harness.")
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    source = ConfigSource.from_arguments(arguments)
    groups = [*GROUPS, "experiment"]
    if arguments.group not in (None, *groups):
        raise BadInput(f"There is no group '{arguments.group}'. {nearest(arguments.group, groups)}")
    for group in [arguments.group] if arguments.group else groups:
        print(group)
        if group == "judge":
            print("  any backbone option")
            continue
        for name, path in source.options(group).items():
            print(f"  {name:<30} {_description(path)}".rstrip())
    return 0


def _description(path: Path) -> str:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()[:2]
    return next((line[1:].strip() for line in lines if line.startswith("#") and "@package" not in line), "")
