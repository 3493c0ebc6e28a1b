"""`harnessgrid search`"""

import argparse
import json

from harness_core.errors import BadInput
from runner.cli.commands.options import add_config_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "query", metavar="QUERY", help='Keywords. Text in "double quotes" must occur exactly as written.'
    )
    add_config_arguments(parser)
    parser.add_argument(
        "--top", type=int, metavar="N", help="The number of hits. The default is as many as an agent gets."
    )
    parser.add_argument(
        "--document", metavar="GLOB", help="Search only the documents whose name matches, as in '*1953*'."
    )
    parser.add_argument(
        "--format",
        choices=["text", "json"],
        default="text",
        help="Print the text that an agent sees (the default), or JSON rows.",
    )


def main(arguments: argparse.Namespace) -> int:
    from harness_core.corpus.retrievers.retriever import DEFAULT_HITS
    from harness_core.outcomes import Ended
    from harness_core.tools import Refused
    from runner.config.source import ConfigSource
    from runner.console import printable
    from runner.execution.searching import only_corpus
    from runner.planning.first_checks import for_plan
    from runner.planning.grid import compose_grid

    top = DEFAULT_HITS if arguments.top is None else arguments.top
    if top < 1:
        raise BadInput("--top must be 1 or more.")
    corpus = only_corpus(compose_grid(ConfigSource.from_arguments(arguments), for_plan))
    try:
        hits = corpus.search(arguments.query, arguments.document, top)
    except (Refused, Ended) as refusal:
        raise BadInput(str(refusal)) from None
    if arguments.format == "text":
        print(printable(corpus.describe(hits)))
        return 0
    rows = [
        {
            "document": hit.document,
            "start_line": hit.start_line,
            "end_line": hit.end_line,
            **({"pages": pages} if (pages := hit.pages) else {}),
            "offset": hit.offset,
            "reprints": [{"document": name, "start_line": line} for name, line in corpus.reprints(hit)],
            "shown": corpus.describe([hit]),
        }
        for hit in hits
    ]
    print(json.dumps(rows, indent=2))
    return 0
