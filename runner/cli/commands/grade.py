"""`harnessgrid grade`"""

import argparse

from harness_core.errors import BadInput, nearest
from runner.cli.commands.selection import add_episode, add_reason


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_episode(parser)
    parser.add_argument("--score", type=float, metavar="X", help="The grade, from 0 (wrong) to 1 (right).")
    parser.add_argument(
        "--metric", metavar="NAME", help="Set only this metric. The default is all of the grader's metrics."
    )
    add_reason(parser)
    parser.add_argument("--undo", action="store_true", help="Use the grader's grade again.")


def main(arguments: argparse.Namespace) -> int:
    from evaluators.analysis.corrections import read_person_grades
    from evaluators.reports.lookup import find_episode
    from evaluators.store import Store
    from harness_core.outcomes import FINAL_OUTCOMES
    from runner.storage.decisions import record_decision

    store, score, metric = Store(arguments.store), arguments.score, arguments.metric
    episode = find_episode(store, arguments.episode, arguments.selectors)
    if arguments.undo:
        if score is not None or metric is not None:
            raise BadInput("--undo takes back the whole grade. Leave out --score and --metric.")
        if episode.id not in read_person_grades([store]):
            raise BadInput(f"No person has graded episode {episode.id}.")
    elif score is None or not 0 <= score <= 1:
        raise BadInput("Give a --score from 0 (wrong) to 1 (right).")
    elif episode.row["withdrawal"] or episode.row["outcome"] not in FINAL_OUTCOMES:
        raise BadInput(f"Episode {episode.id} has no result to grade: it is {episode.row['missing']}.")
    elif metric is not None and metric not in episode.metrics:
        raise BadInput(f"Its grader has no metric '{metric}'. {nearest(metric, episode.metrics)}")
    elif metric is not None and not episode.row["scored"] and len(episode.metrics) > 1:
        raise BadInput("The grader gave this episode no grade. Leave out --metric to grade every metric.")
    record_decision(
        store,
        "person_grades",
        [episode.id],
        arguments.reason,
        undone=arguments.undo,
        score=score,
        metric=metric,
        result_id=episode.row["result_id"],
    )
    if arguments.undo:
        print(f"Tables use the grader's grade of episode {episode.id} again.")
    else:
        names = metric or ", ".join(episode.metrics)
        print(f"Tables now give episode {episode.id} {score:g} in {names}, and say that a person graded it.")
    return 0
