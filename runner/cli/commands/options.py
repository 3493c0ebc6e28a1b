"""The arguments that several commands share."""

import argparse
from pathlib import Path


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config-dir",
        "-cd",
        type=Path,
        metavar="DIR",
        help="A folder with your own options and harnesses, laid out like conf/.",
    )


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "overrides",
        nargs="*",
        metavar="OVERRIDE",
        help="A setting, as in budget.turns=50. A comma sweeps, as in harness=react,longharness.",
    )
    add_config_dir(parser)


def add_sweep_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--multirun",
        "-m",
        action="store_true",
        help="Accepted as in Hydra, but not needed: a comma always sweeps.",
    )
    parser.add_argument("--cfg", "-c", choices=["job"], help="Print each cell's resolved config and exit.")
