"""What each plot shows."""

import io
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np
import pyarrow.compute as pc
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from evaluators.analysis.cells import NOT_APPLICABLE, row_keys, shown
from evaluators.analysis.curves import solved_within
from evaluators.analysis.failures import FailureKind, Failures
from evaluators.analysis.standing import Score
from evaluators.reports import figures
from evaluators.reports.board import Row
from evaluators.reports.failures import failures_of, kind_name
from evaluators.reports.notes import MARKS, flags, marked_label
from evaluators.reports.plots.layout import (
    COLOURS,
    GREY,
    add_key,
    colours_for,
    fix_layout,
    new_figure,
    number_points,
    row_figure,
)
from evaluators.reports.tables import one_line

_MARKERS = "osD^vP*X<>ph"
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MOST_STEPS = 200
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    # Names come from users, and a dollar sign in one must not start a formula.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "harnessgrid",
    # Publishers refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
}
_NO_DATE = {
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
    "pdf": {"CreationDate": None},
}
# Matplotlib's style is global, and the live page draws from several threads.
_DRAWING = threading.Lock()


@dataclass(frozen=True)
class Charts:
    """The plots of one benchmark, by one metric."""

    benchmark: str
    # The rows that have a score.
    rows: Sequence[Row]
    metric: str
    # The settings that tell cells apart.
    keys: Sequence[str] = ()
    # Set only for the plot of failure kinds.
    kinds: Failures | None = None
    # The budget key that was swept, if any.
    budget: str = ""

    def saved(self, name: str, form: str) -> bytes:
        output = io.BytesIO()
        with warnings.catch_warnings():
            if form == "svg":
                # An SVG's text is drawn by its viewer, with the viewer's fonts.
                warnings.filterwarnings("ignore", "Glyph .* missing")
            with self.drawn(name) as figure:
                figure.savefig(output, format=form, metadata=_NO_DATE[form])
        return output.getvalue()

    @contextmanager
    def drawn(self, name: str) -> Iterator[Figure]:
        drawings: dict[str, Callable[[], Figure]] = {
            "scores": self._scores,
            "score-against-cost": self._score_against_cost,
            "score-against-budget": self._score_against_budget,
            "solved-within": self._solved_within,
            "turns": self._turns,
            "tokens-by-role": self._tokens_by_role,
            "failure-kinds": self._failure_kinds,
        }
        with _DRAWING, style.context(["default", _STYLE]):
            figure = drawings[name]()
            fix_layout(figure)
            yield figure

    @cached_property
    def _only_backbone(self) -> str | None:
        backbone, *others = {row.cell.backbone for row in self.rows}
        return None if others else backbone

    @cached_property
    def _labels(self) -> dict[Row, str]:
        """A backbone that all rows share is named once, in the caption."""
        shared = f"{self._only_backbone} / " if self._only_backbone else ""
        return {row: marked_label(row, self.keys).removeprefix(shared) for row in self.rows}

    @cached_property
    def _caption(self) -> str:
        """Names the benchmark and explains the marks, since a saved plot is shared without its table."""
        used = {flag for row in self.rows for flag in flags(row)}
        signs = ", ".join(f"{mark} {flag}" for flag, mark in MARKS.items() if flag in used)
        changes: Counter[str] = Counter()
        for row in self.rows:
            own = row.standing.results.all_rows
            changes["withdrawn"] += len(own["withdrawal"].drop_null())
            changes["graded by a person"] += len(own["person_reason"].drop_null())
        changed = [f"{figures.counted(count, 'episode')} {what}" for what, count in changes.items() if count]
        return "; ".join(filter(None, [self.benchmark, self._only_backbone, signs, *changed]))

    @cached_property
    def _colours(self) -> dict[str, str]:
        return colours_for(row.cell.harness for row in self.rows)

    @cached_property
    def _is_priced(self) -> bool:
        """Whether plots use dollars. If any cost is unknown or all are zero, they use tokens instead."""
        return bool(np.sum([_of_scored(row, "cost_usd").sum() for row in self.rows]) > 0)

    def _percents(self, row: Row) -> tuple[float, float, float]:
        """Returns the score and its interval, in percent. Unknown values are NaN, which is not drawn."""
        score = row.standing.scores.get(self.metric, Score())
        mean, low, high = 100 * np.array([score.mean, score.low, score.high], float)
        return mean, low, high

    def _scores(self) -> Figure:
        rows = sorted(self.rows, key=lambda row: -np.nan_to_num(self._percents(row)[0]))
        figure, axes = row_figure(
            "Scores, with 95% intervals", self._caption, map(self._labels.__getitem__, rows)
        )
        for place, row in enumerate(rows):
            (mean, low, high), colour = self._percents(row), self._colours[row.cell.harness]
            axes.plot([low, high], [place, place], color=colour, linewidth=1.2)
            axes.plot(mean, place, "o", color=colour, clip_on=False)
        axes.set(xlabel=f"{one_line(self.metric)} (%)", xlim=(0, 100))
        return figure

    def _score_against_cost(self) -> Figure:
        rows = [row for row in self.rows if not np.isnan(self._percents(row)[0])]
        priced = self._is_priced
        spend = [
            float(_of_scored(row, "cost_usd").mean()) if priced else row.standing.mean_tokens or 0.0
            for row in rows
        ]
        title = f"Score against {'cost' if priced else 'tokens'}, with 95% intervals"
        figure, axes = new_figure(title, self._caption, min(3.0 + 0.04 * len(rows), 5.5), 7.2)
        markers = dict(zip(dict.fromkeys(row.cell.backbone for row in rows), cycle(_MARKERS)))
        points, handles, labels = [], [], []
        for number, (row, x) in enumerate(zip(rows, spend, strict=True), 1):
            (mean, low, high), colour = self._percents(row), self._colours[row.cell.harness]
            backbone = row.cell.backbone
            if len(markers) > 1 and (number == 1 or backbone != rows[number - 2].cell.backbone):
                handles += axes.plot([], [], " ")
                labels.append(f"{backbone}:")
            axes.plot([x, x], [low, high], color=colour, linewidth=0.8, alpha=0.5)
            handles += axes.plot(x, mean, markers[backbone], color=colour, ms=5, clip_on=False, zorder=3)
            labels.append(f"{number}  {marked_label(row, self.keys).removeprefix(f'{backbone} / ')}")
            points.append((x, mean))
        if len(frontier := _frontier(points)) > 1:
            handles += axes.step(*zip(*frontier, strict=True), ":", where="post", color=GREY, linewidth=0.8)
            labels.append("the best score for the spend")
        _spend_axis(axes, spend, priced)
        unit = "USD" if priced else "tokens (costs are unknown or zero)"
        axes.set(xlabel=f"an episode's mean, in {unit}", ylabel=f"{one_line(self.metric)} (%)", ylim=(0, 100))
        add_key(figure, handles, labels)
        number_points(figure, axes, points)
        return figure

    def _line_styles(self, names: Mapping[Row, str]) -> dict[str, dict[str, Any]]:
        """Gives each line its harness's colour. Lines of the same colour get different dashes and markers."""
        styles: dict[str, dict[str, Any]] = {}
        used: Counter[str] = Counter()
        for name, harness in {name: row.cell.harness for row, name in names.items()}.items():
            dash, marker = _DASHES[used[harness] % len(_DASHES)], _MARKERS[used[harness] % len(_MARKERS)]
            styles[name] = {
                "color": self._colours[harness],
                "linestyle": dash,
                "marker": marker,
                "ms": 4,
                "lw": 1.1,
            }
            used[harness] += 1
        return styles

    def _score_against_budget(self) -> Figure:
        rows = [row for row in self.rows if row.cell.value(self.budget) != NOT_APPLICABLE]
        limits = sorted(
            {row.cell.value(self.budget) for row in rows}, key=lambda limit: (limit is None, limit)
        )
        names = {
            row: row.cell.describe(key for key in row_keys(self.keys) if key != self.budget) for row in rows
        }
        figure, axes = new_figure("Score under each budget, with 95% intervals", self._caption, 3.2, 7.2)
        styles, handles = self._line_styles(names), []
        for place, (name, look) in enumerate(styles.items()):
            # Lines are shifted slightly, so that their intervals do not hide one another.
            shift = 0.2 * ((place + 0.5) / len(styles) - 0.5)
            points = sorted(
                (limits.index(row.cell.value(self.budget)) + shift, *self._percents(row))
                for row in rows
                if names[row] == name
            )
            places, means, lows, highs = zip(*points, strict=True)
            axes.vlines(places, lows, highs, look["color"], linewidth=0.8, alpha=0.5)
            handles += axes.plot(places, means, clip_on=False, **look)
        ticks = ["none" if limit is None else shown(limit) for limit in limits]
        axes.set_xticks(range(len(limits)), ticks, rotation=90 * (sum(len(tick) + 2 for tick in ticks) > 70))
        axes.set(xlabel=self.budget, ylabel=f"{one_line(self.metric)} (%)", ylim=(0, 100))
        add_key(figure, handles, styles)
        return figure

    def _solved_within(self) -> Figure:
        rows = [row for row in self.rows if not np.isnan(self._percents(row)[0])]
        priced = self._is_priced
        caption = f"{self._caption}. Cut off from one run, which is not a run under that budget."
        figure, by_turns = new_figure("Score if each episode is cut off", caption, 3.0, 7.2, columns=2)
        by_spend = figure.axes[1]
        styles, handles = self._line_styles(self._labels), {}
        for axes, measure in ((by_turns, "turns"), (by_spend, "usd" if priced else "tokens")):
            curves = {row: solved_within(row.standing.results, self.metric, measure) for row in rows}
            most = max((amounts[-1] for amounts, _ in curves.values()), default=0) or 1
            for row, (amounts, shares) in curves.items():
                # A fixed number of points keeps the file small, however many episodes there are.
                steps = np.unique(np.quantile(amounts, np.linspace(0, 1, _MOST_STEPS), method="lower"))
                heights = 100 * shares[np.searchsorted(amounts, steps, "right") - 1]
                look: dict[str, Any] = styles[self._labels[row]] | {
                    "markevery": [-1],
                    "where": "post",
                    "clip_on": False,
                }
                (handles[row],) = axes.step([0, *steps, most], [0, *heights, heights[-1]], **look)
            axes.set(
                xlim=(0, 1.03 * most),
                ylim=(0, 100),
                xlabel=f"at most this many {measure.replace('usd', 'USD')}",
            )
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=measure != "usd"))
            axes.xaxis.set_major_formatter(_spend_ticks(measure == "usd"))
        by_turns.set_ylabel(f"{one_line(self.metric)} (%)")
        add_key(figure, list(handles.values()), map(self._labels.__getitem__, handles))
        return figure

    def _turns(self) -> Figure:
        figure, axes = row_figure("Turns of an episode", self._caption, self._labels.values())
        turns = [_of_scored(row, "turns") for row in self.rows]
        axes.boxplot(
            turns,
            positions=range(len(turns)),
            orientation="horizontal",
            whis=(0, 100),
            widths=0.55,
            manage_ticks=False,
            patch_artist=True,
            boxprops={"facecolor": COLOURS[1], "linewidth": 0.6},
            medianprops={"color": COLOURS[0], "linewidth": 2},
        )
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set(xlabel="least, quartiles and most", xlim=(0, 1.05 * max(own.max() for own in turns) or 1))
        return figure

    def _tokens_by_role(self) -> Figure:
        figure, axes = row_figure("Tokens by role", self._caption, self._labels.values())
        shares: dict[str, list[float]] = {}
        for place, row in enumerate(self.rows):
            own = row.standing.results.rows
            for role in pc.list_flatten(own["roles"].filter(own["scored"])).to_pylist():
                tokens = (role["input_tokens"] + role["output_tokens"]) / row.standing.scored
                shares.setdefault(role["role"], [0.0] * len(self.rows))[place] += tokens
        _stack(figure, axes, shares, colours_for(shares))
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(_spend_ticks(priced=False))
        axes.set_xlabel("an episode's mean, input and output")
        return figure

    def _failure_kinds(self) -> Figure:
        assert self.kinds is not None
        figure, axes = row_figure("Why it failed", self._caption, self._labels.values())
        counts = {row: Counter(failures_of(row, self.kinds).values()) for row in self.rows}
        shares = {
            kind_name(kind): [100 * counts[row][kind] / row.standing.scored for row in self.rows]
            for kind in FailureKind
            if any(own[kind] for own in counts.values())
        }
        _stack(figure, axes, shares, dict(zip(map(kind_name, FailureKind), COLOURS, strict=True)))
        axes.set(xlabel=f"% of scored episodes, by {one_line(self.metric)}", xlim=(0, 100))
        return figure


def _of_scored(row: Row, column: str) -> NDArray[Any]:
    return np.compress(row.standing.results.column("scored"), row.standing.results.column(column))


def _frontier(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The points that score higher than every cheaper one."""
    kept: list[tuple[float, float]] = []
    for spend, score in sorted(points, key=lambda point: (point[0], -point[1])):
        if not kept or score > kept[-1][1]:
            kept.append((spend, score))
    return kept


def _spend_axis(axes: Axes, spend: Sequence[float], priced: bool) -> None:
    least, most = min(spend, default=0), max(spend, default=0)
    if least > 0 and most / least > 30:
        axes.set_xscale("log")
        axes.set_xlim(least / 1.3, most * 1.3)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if most / least < 1000 else (1,), numticks=7))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(0, 1.1 * most or 1)
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(_spend_ticks(priced))


def _spend_ticks(priced: bool) -> FuncFormatter:
    return FuncFormatter(lambda x, _: f"${x:.6g}" if priced else figures.quantity(x))


def _stack(figure: Figure, axes: Axes, parts: Mapping[str, list[float]], colours: Mapping[str, str]) -> None:
    bars, left = [], np.zeros(len(axes.get_yticks()))
    for name, widths in parts.items():
        bars.append(axes.barh(range(len(widths)), widths, 0.65, left, color=colours[name])[0])
        left = left + widths
    if bars:
        add_key(figure, bars, parts)
