"""A race runs a plan in rounds of tasks, and gives no further round to a cell that is unlikely to win.

It keeps no state of its own. Every run replays the rounds from the store's grades, so a race resumes after
a kill, and is decided afresh when the cells, the grader or the error rate have changed.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from evaluators.analysis.cells import read_cells, row_keys, telling_keys
from evaluators.analysis.eliminations import Elimination
from evaluators.analysis.results import read_results
from evaluators.analysis.sequential import SequentialTest, split_into_rounds
from evaluators.scoring.grading import Grading
from evaluators.store import Store
from runner.config.settings import RunSettings
from runner.planning.forecast import Outlook
from runner.planning.plan import Plan, PlannedCell


class Heat:
    """The cells that race one another: those of one benchmark, and perhaps of one backbone."""

    def __init__(self, cells: Sequence[PlannedCell], grading: Grading, settings: RunSettings) -> None:
        self.cells = cells
        self.grader_id = grading.grader_id
        metrics = grading.grader.metrics
        self.metric = settings.race_metric if settings.race_metric in metrics else metrics[0]
        self.eliminated: dict[str, Elimination] = {}
        self._error_rate = settings.race_error_rate
        # The tasks are in random order. Ordering clusters by their first task therefore draws each with a
        # chance in proportion to its size, as the sequential test requires.
        clusters = defaultdict(list)
        for item in cells[0].data.selected:
            clusters[item.cluster or (item.task.id,)].append(item.task.id)
        self._clusters = list(clusters.values())
        self._rounds = split_into_rounds(len(clusters), settings.race_rounds)
        self._rounds_decided = 0
        self._tasks = len(cells[0].data.selected)
        self._test = SequentialTest((len(cells),), self._tasks, self._error_rate)
        self._episodes: dict[tuple[int, str], list[str]] = defaultdict(list)
        for index, cell in enumerate(cells):
            for episode in cell.episodes:
                self._episodes[index, episode.item.task.id].append(episode.id)

    def advance(
        self, scores: Mapping[str, Mapping[str, float]], tried: Set[str], names: Mapping[str, str]
    ) -> set[str]:
        """Decides every complete round, and returns the episodes that are due next.

        `scores` are by cell and episode. A round is complete when each of its episodes has a score or was
        `tried`.
        """
        # The last round decides nothing, since nothing is left to save.
        while self._test.running.sum() > 1 and self._rounds_decided < len(self._rounds) - 1:
            round_ = self._rounds[self._rounds_decided]
            if due := self._unscored(round_, scores) - tried:
                return due
            for cluster in round_:
                self._observe(self._clusters[cluster], scores)
            self._rounds_decided += 1
            self._eliminate(names)
        return self._unscored(range(len(self._clusters)), scores) - tried

    def _unscored(self, clusters: range, scores: Mapping[str, Mapping[str, float]]) -> set[str]:
        return {
            episode
            for index in np.flatnonzero(self._test.running).tolist()
            for cluster in clusters
            for task in self._clusters[cluster]
            for episode in self._episodes[index, task]
            if episode not in scores[self.cells[index].id]
        }

    def _observe(self, tasks: Sequence[str], scores: Mapping[str, Mapping[str, float]]) -> None:
        values = np.array(
            [
                [
                    scores[cell.id].get(episode, np.nan)
                    for task in tasks
                    for episode in self._episodes[i, task]
                ]
                for i, cell in enumerate(self.cells)
            ]
        )
        # A missing score counts as right for its own cell and wrong for a rival, so an outage eliminates
        # nobody.
        lowest, highest = (np.nan_to_num(values, nan=missing).mean(1) for missing in (0.0, 1.0))
        self._test.observe(lowest, highest, len(tasks))

    def _eliminate(self, names: Mapping[str, str]) -> None:
        test = self._test
        stopped = test.end_round()
        leader = int(np.where(test.running, test.lowest, -1).argmax())
        for index in np.flatnonzero(stopped).tolist():
            self.eliminated[self.cells[index].id] = Elimination(
                round=self._rounds_decided,
                tasks=test.tasks_seen,
                tasks_in_race=self._tasks,
                metric=self.metric,
                score=float(test.highest[index]) / test.tasks_seen,
                leader_cell_id=self.cells[leader].id,
                leader=names[self.cells[leader].id],
                leader_score=float(test.lowest[leader]) / test.tasks_seen,
                error_rate=self._error_rate,
            )


class Race:
    def __init__(self, plan: Plan) -> None:
        self.heats = _heats(plan)
        # By cell id, the cell's name as tables give it. `titles` add the benchmark.
        self._names: dict[str, str] = {}
        self.titles: dict[str, str] = {}
        self._tried: set[str] = set()
        self._cells = plan.cells

    @property
    def eliminated(self) -> dict[str, Elimination]:
        """By cell id."""
        return {cell_id: why for heat in self.heats for cell_id, why in heat.eliminated.items()}

    def needed(self) -> set[str]:
        """The episodes of the rounds so far, and all episodes of the cells that are still in the race."""
        eliminated = self.eliminated
        running = (cell for cell in self._cells if cell.id not in eliminated)
        return self._tried | {episode.id for cell in running for episode in cell.episodes}

    def advance(self, store: Store) -> set[str]:
        """The episodes to run next. Call it again once all of them have ended and been graded."""
        heat_of = {cell.id: heat for heat in self.heats for cell in heat.cells}
        cells = [cell for cell in read_cells(store) if cell.cell_id in heat_of]
        if not self._names:
            keys = row_keys(telling_keys(cells))
            self._names = {cell.cell_id: cell.describe(keys) for cell in cells}
            self.titles = {cell.cell_id: f"{cell.describe(keys)} on {cell.benchmark}" for cell in cells}
        scores: dict[str, dict[str, float]] = defaultdict(dict)
        for results in read_results([store], cells):
            heat, scored = heat_of[results.cell.cell_id], results.column("scored")
            if results.grading.grader_id == heat.grader_id:
                # A metric that does not apply to a task adds nothing to any cell.
                values = np.nan_to_num(results.scores(heat.metric)[scored]).clip(0, 1)
                episodes = results.column("episode_id")[scored]
                scores[results.cell.cell_id] = dict(zip(episodes, values.tolist(), strict=True))
        due = {episode for heat in self.heats for episode in heat.advance(scores, self._tried, self._names)}
        self._tried |= due
        return due


def without_eliminated(plan: Plan, store: Store | None, ahead: Sequence[Outlook]) -> list[Outlook]:
    """Removes the episodes of the cells that a race eliminates on the grades stored so far."""
    if not plan.grid.settings.race:
        return list(ahead)
    race = Race(plan)
    if store:
        race.advance(store)
    needed, remaining = race.needed(), []
    for outlook in ahead:
        new = [episode for episode in outlook.new if episode.id in needed]
        remaining.append(replace(outlook, new=new, eliminated=len(outlook.new) - len(new)))
    return remaining


def _heats(plan: Plan) -> list[Heat]:
    settings = plan.grid.settings
    # Of several judges, tables show the last.
    gradings = {grading.dataset_id: grading for grading in plan.gradings}
    groups = defaultdict(list)
    for planned in plan.cells:
        backbone = planned.cell.labels["backbone"] if settings.race_within == "backbone" else None
        # A cell that calls no model, such as the oracle, only checks the tasks. It races alone.
        alone = None if planned.cell.backbones else planned.id
        groups[planned.data.id, backbone, alone].append(planned)
    return [Heat(cells, gradings[data], settings) for (data, *_), cells in groups.items() if data in gradings]
