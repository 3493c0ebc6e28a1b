"""The report's plots for one benchmark. The same store gives the same bytes."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pyarrow.compute as pc
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from evaluators.analysis.failures import FailureKind, Failures
from evaluators.reports import figures
from evaluators.reports.board import Row
from evaluators.reports.failures import failures_of, kind_name
from evaluators.reports.notes import MARKS, flags
from evaluators.reports.tables import one_line

# Paul Tol's muted colours, which stay apart for colour-blind readers, with grey last for "unknown".
_COLOURS = ("#332288", "#88CCEE", "#44AA99", "#CC6677", "#DDCC77", "#882255", "#AA4499", "#999933", "#BBBBBB")
_MARKERS = "osD^vP*X"
_WIDTH = 6.4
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


def draw_plots(rows: Mapping[Row, str], kinds: Failures, forms: Sequence[str]) -> dict[str, dict[str, bytes]]:
    """Each plot by name, in each form. `rows` have their labels."""
    scored = {row: one_line(label) for row, label in rows.items() if row.standing.scored}
    if not scored:
        return {}
    with style.context(["default", _STYLE]):
        plots = {
            "score-against-cost": _score_against_cost(scored),
            "turns": _turns(scored),
            "tokens-by-role": _tokens_by_role(scored),
            "failure-kinds": _failure_kinds(scored, kinds),
        }
        # A saved plot travels without the table that explains its marks.
        used = {flag for row in scored for flag in flags(row)}
        if legend := ", ".join(f"{mark} {flag}" for flag, mark in MARKS.items() if flag in used):
            for plot in plots.values():
                plot.axes[0].set_title(legend, loc="right", size=8)
        return {name: {form: _saved(plot, form) for form in forms} for name, plot in plots.items()}


def _saved(figure: Figure, form: str) -> bytes:
    output = io.BytesIO()
    figure.savefig(output, format=form, metadata=_NO_DATE[form])
    return output.getvalue()


def _figure(title: str, height: float) -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, height), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
    return figure, figure.subplots()


def _row_figure(title: str, rows: Mapping[Row, str]) -> tuple[Figure, Axes]:
    """With a line for each row, the first at the top."""
    figure, axes = _figure(title, max(2.4, 1.5 + 0.24 * len(rows)))
    figure.set_figwidth(max(_WIDTH, 3.5 + 0.07 * max(map(len, rows.values()))))
    axes.set_yticks(range(len(rows)), list(rows.values()))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    return figure, axes


def _score_against_cost(rows: Mapping[Row, str]) -> Figure:
    """Against tokens if a cost is unknown or all are zero, so that no cell drops out or looks free."""
    costs = {
        row: row.standing.results.column("cost_usd")[row.standing.results.column("scored")] for row in rows
    }
    spend = {row: float(own.mean()) for row, own in costs.items()}
    priced = not np.isnan(list(spend.values())).any() and any(spend.values())
    if not priced:
        spend = {row: row.standing.mean_tokens or 0.0 for row in rows}
    metric = next(iter(next(iter(rows)).standing.scores))
    colours = dict(zip(dict.fromkeys(row.cell.harness for row in rows), cycle(_COLOURS)))
    markers = dict(zip(dict.fromkeys(row.cell.backbone for row in rows), cycle(_MARKERS)))
    title = f"Score against {'cost' if priced else 'tokens'}, with 95% intervals"
    figure, axes = _figure(title, max(3.4, 0.8 + 0.2 * (len(colours) + len(markers))))
    for row, label in rows.items():
        score = row.standing.scores.get(metric)
        if not score or score.mean is None or score.low is None or score.high is None:
            continue
        colour = colours[row.cell.harness]
        axes.vlines(spend[row], 100 * score.low, 100 * score.high, colour, linewidth=1)
        axes.plot(spend[row], 100 * score.mean, markers[row.cell.backbone], color=colour, clip_on=False)
        # What the legend cannot tell: settings and marks.
        if rest := label.removeprefix(one_line(row.cell.describe())).strip():
            axes.annotate(rest, (spend[row], 100 * score.mean), (5, 3), textcoords="offset points", size=7)
    least, most = min(spend.values()), max(spend.values())
    if least > 0 and most / least > 30:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if most / least < 1000 else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(0, 1.1 * most or 1)
        axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"${x:.6g}" if priced else figures.quantity(x)))
    unit = "USD" if priced else "tokens (costs are unknown or zero)"
    axes.set(xlabel=f"an episode's mean, in {unit}", ylabel=f"{one_line(metric)} (%)", ylim=(0, 100))
    handles = [axes.plot([], [], color=colour, linewidth=4)[0] for colour in colours.values()]
    handles += [axes.plot([], [], marker, color="#555555")[0] for marker in markers.values()]
    figure.legend(handles, [one_line(name) for name in (*colours, *markers)], loc="outside right center")
    return figure


def _turns(rows: Mapping[Row, str]) -> Figure:
    figure, axes = _row_figure("Turns of an episode", rows)
    turns = [row.standing.results.column("turns")[row.standing.results.column("scored")] for row in rows]
    axes.boxplot(
        turns,
        positions=range(len(rows)),
        orientation="horizontal",
        whis=(0, 100),
        widths=0.55,
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": _COLOURS[1], "linewidth": 0.6},
        medianprops={"color": _COLOURS[0], "linewidth": 2},
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="least, quartiles and most", xlim=(0, 1.05 * max(own.max() for own in turns) or 1))
    return figure


def _tokens_by_role(rows: Mapping[Row, str]) -> Figure:
    figure, axes = _row_figure("Tokens by role", rows)
    shares: dict[str, list[float]] = {}
    for place, row in enumerate(rows):
        own = row.standing.results.rows
        for role in pc.list_flatten(own["roles"].filter(own["scored"])).to_pylist():
            tokens = (role["input_tokens"] + role["output_tokens"]) / row.standing.scored
            shares.setdefault(one_line(role["role"]), [0.0] * len(rows))[place] += tokens
    _stack(figure, axes, shares, dict(zip(shares, cycle(_COLOURS))))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: figures.quantity(x)))
    axes.set_xlabel("an episode's mean, input and output")
    return figure


def _failure_kinds(rows: Mapping[Row, str], kinds: Failures) -> Figure:
    figure, axes = _row_figure("Why it failed", rows)
    counts = {row: Counter(failures_of(row, kinds).values()) for row in rows}
    shares = {
        kind_name(kind): [100 * counts[row][kind] / row.standing.scored for row in rows]
        for kind in FailureKind
        if any(own[kind] for own in counts.values())
    }
    _stack(figure, axes, shares, dict(zip(map(kind_name, FailureKind), _COLOURS, strict=True)))
    axes.set(xlabel="% of scored episodes", xlim=(0, 100))
    return figure


def _stack(figure: Figure, axes: Axes, parts: Mapping[str, list[float]], colours: Mapping[str, str]) -> None:
    bars, left = [], np.zeros(len(axes.get_yticks()))
    for name, widths in parts.items():
        bars.append(axes.barh(range(len(widths)), widths, 0.65, left, color=colours[name])[0])
        left = left + widths
    if bars:
        figure.legend(bars, list(parts), loc="outside lower center", ncols=4)
