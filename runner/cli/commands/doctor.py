"""`harnessgrid doctor`"""

import argparse

from runner.cli.commands.options import add_config_arguments
from runner.config.source import ConfigSource

add_arguments = add_config_arguments


def main(arguments: argparse.Namespace) -> int:
    from runner.execution.diagnosis import diagnose
    from runner.planning.first_checks import for_doctor
    from runner.planning.grid import compose_grid

    is_healthy = True
    for finding in diagnose(compose_grid(ConfigSource.from_arguments(arguments), for_doctor)):
        print(finding, flush=True)
        is_healthy &= finding.status != "FAIL"
    return 0 if is_healthy else 1
