"""Sizes, colours and label placement that keep a plot readable with any number of cells and any names."""

import colorsys
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from rich.cells import cell_len

from evaluators.reports.tables import one_line

# Paul Tol's muted colours, which stay apart for colour-blind readers, with grey last for "unknown".
COLOURS = ("#332288", "#88CCEE", "#44AA99", "#CC6677", "#DDCC77", "#882255", "#AA4499", "#999933", "#BBBBBB")
GREY = "#666666"
# Lengths are in inches.
WIDTH = 6.4
LINE_HEIGHT = 0.15
CHARACTER_WIDTH = 0.07
_AXES_WIDTH = 3.6
_LABEL_CHARACTERS = 84
_NUMBER_POINTS = 7
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3}


def colours_for(names: Iterable[str]) -> dict[str, str]:
    """Gives each name its own colour. If Tol's set is too small, hues are spread evenly instead."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) < len(COLOURS):
        return dict(zip(distinct, COLOURS, strict=False))
    shades = (
        colorsys.hls_to_rgb(place / len(distinct), (0.3, 0.58)[place % 2], 0.65)
        for place in range(len(distinct))
    )
    return {
        name: "#" + bytes(round(255 * part) for part in rgb).hex()
        for name, rgb in zip(distinct, shades, strict=True)
    }


def wrapped(text: str, characters: int = _LABEL_CHARACTERS) -> str:
    text = one_line(text)
    return textwrap.fill(text, characters * len(text) // max(cell_len(text), 1) or 1, break_on_hyphens=False)


def longest_line(labels: Iterable[str]) -> int:
    return max((cell_len(line) for label in labels for line in label.split("\n")), default=0)


def new_figure(
    title: str, caption: str, height: float, width: float = WIDTH, columns: int = 1
) -> tuple[Figure, Axes]:
    """`height` is for the axes and their ticks. The figure grows by what its title needs."""
    caption = wrapped(caption, int(width / CHARACTER_WIDTH))
    heading = 0.36 + LINE_HEIGHT * (caption.count("\n") + 1)
    figure = Figure((width, height + heading), layout="constrained")
    # The layout reserves room for only one title, so blank lines are added to it to hold the caption.
    shown = figure.suptitle(title + "\n " * (caption.count("\n") + 1), x=0.01, ha="left", fontweight="bold")
    axes = figure.subplots(1, columns, sharey=True, squeeze=False)[0, 0]
    axes.annotate(caption, (0, 0), xycoords=shown, va="bottom", size=8, color=GREY, in_layout=False)
    return figure, axes


def row_figure(title: str, caption: str, labels: Iterable[str]) -> tuple[Figure, Axes]:
    """Creates a figure with a row for each label, the first at the top."""
    texts = [wrapped(label) for label in labels]
    row_height = 0.09 + LINE_HEIGHT * max(text.count("\n") + 1 for text in texts)
    width = max(WIDTH, _AXES_WIDTH + CHARACTER_WIDTH * longest_line(texts))
    figure, axes = new_figure(title, caption, max(1.5, 0.7 + row_height * len(texts)), width)
    axes.set_yticks(range(len(texts)), texts)
    axes.set_ylim(len(texts) - 0.4, -0.6)
    axes.grid(axis="x", linewidth=0.4, alpha=0.5)
    axes.set_axisbelow(True)
    return figure, axes


def add_key(figure: Figure, handles: Sequence[Artist], labels: Iterable[str]) -> None:
    """A legend below the axes, in as many columns as fit. The figure grows to hold it."""
    texts = [wrapped(label) for label in labels]
    columns = max(1, min(len(texts), int(figure.get_figwidth() / (0.5 + 0.052 * longest_line(texts)))))
    key = figure.legend(handles, texts, loc="outside lower left", ncols=columns, fontsize=8)
    size = key.get_window_extent()
    figure.set_figheight(figure.get_figheight() + size.height / figure.dpi)
    figure.set_figwidth(max(figure.get_figwidth(), size.width / figure.dpi + 0.2))


def fix_layout(figure: Figure) -> None:
    """Lays the figure out once. Saving would otherwise draw it twice for each form."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


def number_points(figure: Figure, axes: Axes, points: Sequence[tuple[float, float]]) -> None:
    """Writes each point's number in the nearest free place, with a line to it if that is not close by."""
    fix_layout(figure)
    scale = figure.dpi / 72
    places = [axes.transData.transform(point) / scale for point in points]
    frame = Bbox(axes.bbox.get_points() / scale).padded(2)
    taken = [Bbox.from_bounds(x - 3, y - 3, 6, 6) for x, y in places]
    for number, (point, (x, y)) in enumerate(zip(points, places, strict=True), 1):
        width, height = 0.66 * _NUMBER_POINTS * len(str(number)) + 1, _NUMBER_POINTS + 2
        for right, up in _offsets():
            box = Bbox.from_bounds(x + right - width / 2, y + up - height / 2, width, height)
            if frame.contains(*box.min) and frame.contains(*box.max) and not box.count_overlaps(taken):
                break
        taken.append(box)
        offset = axes.transData.inverted().transform(((x + right) * scale, (y + up) * scale))
        axes.text(
            offset[0],
            offset[1],
            str(number),
            size=_NUMBER_POINTS,
            ha="center",
            va="center",
            zorder=4,
            bbox=_BACKING,
        )
        if (distance := math.hypot(right, up)) > 12:
            share = 1 - 6 / distance
            end = axes.transData.inverted().transform(((x + right * share) * scale, (y + up * share) * scale))
            axes.plot(*zip(point, end, strict=True), color=GREY, linewidth=0.4, scalex=False, scaley=False)


def _offsets() -> Iterator[tuple[float, float]]:
    """Yields offsets, in points, on ever wider rings around the origin."""
    for radius in range(9, 200, 6):
        for step in range(radius):
            angle = 2 * math.pi * step / radius
            yield radius * math.cos(angle), radius * math.sin(angle)
