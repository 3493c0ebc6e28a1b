"""`harnessgrid view`"""

import argparse
import sys
from functools import partial

from harness_core.errors import BadInput
from runner.cli.commands.selection import add_page_arguments, read_content


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_page_arguments(parser)
    parser.add_argument(
        "--port",
        type=int,
        default=0,
        metavar="N",
        help="The port to listen on. The default is any free port.",
    )


def main(arguments: argparse.Namespace) -> int:
    from evaluators.store import Store
    from runner.cli.viewer import Viewer

    if not 0 <= arguments.port <= 65535:
        raise BadInput("--port must be a number from 0 to 65535.")
    # Whoever opens this page can read the store itself, so nothing of a gated benchmark is left out.
    read = partial(read_content, arguments, with_gated=True, known_kinds={})
    with Viewer([Store(folder) for folder in arguments.stores], read, arguments.port) as viewer:
        print(viewer.address, flush=True)
        print("Open this address in a browser. Keep it to yourself. Ctrl-C stops.", file=sys.stderr)
        viewer.serve_forever()
    return 0
