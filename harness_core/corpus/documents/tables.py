"""Writes a table in the one Markdown form that search and read understand."""

from collections.abc import Iterable, Sequence

_MOST_TITLE_LINES = 10


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(map(_markdown_row, [header, ["---"] * len(header), *rows]))


def _markdown_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def titled_table(rows: Sequence[Sequence[str]]) -> str:
    """Rows as a sheet holds them. Lines of one cell above the header are its title."""
    rows = [row for row in rows if any(row)]
    filled = [sum(map(bool, row)) for row in rows[:_MOST_TITLE_LINES]]
    least = 2 if max(filled, default=0) > 1 else 1
    top = next((number for number, count in enumerate(filled) if count >= least or not rows[number][0]), 0)
    titles = ["".join(row) for row in rows[:top]]
    if not rows:
        return ""
    header = [*rows[top], *[""] * (max(map(len, rows[top:])) - len(rows[top]))]
    return "\n\n".join([*titles, markdown_table(header, rows[top + 1 :])])
