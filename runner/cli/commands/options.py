"""The arguments that several commands share."""

import argparse
from pathlib import Path


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir",
        "-cd",
        type=Path,
        metavar="DIR",
        help="a folder with options and harnesses of your own",
    )


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="OVERRIDE", help="as in harness=react,longharness or budget.turns=50"
    )
    add_config_dir(parser)


def add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--multirun", "-m", action="store_true", help="accepted; a comma always sweeps")
    parser.add_argument("--cfg", "-c", choices=["job"], help="print each cell's resolved config and stop")
