"""Renders a table for the terminal, Markdown, LaTeX and HTML, escaping its text for each."""

import html
import re
import shutil
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.cells import cell_len

_GAP = "  "
_NOTE_WIDTH = 100
_INTERVAL = re.compile(r"(\[[-+\d.]+, [-+\d.]+\])")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)])")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # After `\\`, LaTeX would read a bare bracket or star as an argument.
    | {"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
    # In text mode these may come from a bitmap font, which publishers refuse.
    | {"$": r"$\$$", "±": r"$\pm$", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"$^{\S}$"}
    | {"¶": r"$^{\P}$", "‖": r"$^{\|}$", "◊": r"$^\diamond$"}
)


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    # The number of leading columns that name a row. The rest hold figures.
    names: int = 1
    # A heading above each column; equal neighbours share one.
    groups: Sequence[str] = ()
    # Rows with the same first value form a block, which names it once.
    blocks: bool = False
    notes: Sequence[str] = ()

    def shown_rows(self) -> list[list[str]]:
        rows = [list(row) for row in self.rows]
        for row, previous in zip(rows[1:], self.rows, strict=False):
            if self.blocks and row[0] == previous[0]:
                row[0] = ""
        return rows

    def group_of(self, column: int) -> str:
        return self.groups[column] if self.groups else ""

    def spans(self) -> list[tuple[str, int]]:
        """Each heading of `groups`, and the number of columns under it."""
        return [(name, len(list(columns))) for name, columns in groupby(self.groups)]


def one_line(text: str) -> str:
    """Escapes control characters, so that none can act on a terminal or break a row."""
    if text.isprintable():
        return text
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp") else character
        for character in text
    )


def as_text(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    """Columns that do not fit the terminal continue in a table below. In a pipe, each row is one line."""
    width = shutil.get_terminal_size((10_000, 24)).columns
    parts = []
    for table in tables:
        panels = "\n\n".join(_panels(table, width))
        parts += [f"{_wrapped([table.title], width)}\n{panels}", _wrapped(table.notes, width)]
    return "\n\n".join(filter(None, [*parts, _wrapped(notes, width)]))


def _wrapped(notes: Sequence[str], width: int) -> str:
    wrapper = textwrap.TextWrapper(subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
    width, lines = min(width, _NOTE_WIDTH), []
    for note in map(one_line, notes):
        # `textwrap` does not know that a Chinese character takes two columns.
        wrapper.width = max(width // 2, width - max(0, cell_len(note) - len(note)))
        lines += wrapper.wrap(note)
    return "\n".join(lines)


def _panels(table: Table, width: int) -> list[str]:
    columns = []
    for index, (name, *texts) in enumerate(zip(table.header, *table.shown_rows(), strict=True)):
        is_name = index < table.names
        texts = [one_line(text) for text in texts]
        name, *texts = _padded([one_line(name), *(texts if is_name else _on_the_point(texts))], is_name)
        columns.append([name, "-" * cell_len(name), *texts])

    def draw(figures: list[int]) -> list[str]:
        blocks = []
        for group, indices in groupby([*range(table.names), *figures], table.group_of):
            lines = [_GAP.join(texts) for texts in zip(*(columns[index] for index in indices), strict=True)]
            if table.groups:
                lines.insert(0, f" {one_line(group)} ".center(cell_len(lines[0]), "-") if group else "")
            blocks.append(_padded(lines, left=True))
        return [_GAP.join(parts).rstrip() for parts in zip(*blocks, strict=True)]

    def fits(figures: list[int]) -> bool:
        return max(map(cell_len, draw(figures))) <= width

    figures = list(range(table.names, len(columns)))
    panels = [figures] if fits(figures) else []
    for _, indices in groupby([] if panels else figures, table.group_of):
        group = list(indices)
        for part in [group] if fits(group) else [[index] for index in group]:
            if panels and fits(panels[-1] + part):
                panels[-1] += part
            else:
                panels.append(part)
    return ["\n".join(draw(panel)).lstrip("\n") for panel in panels]


def _padded(texts: Sequence[str], left: bool) -> list[str]:
    width = max(map(cell_len, texts), default=0)
    spaces = (" " * (width - cell_len(text)) for text in texts)
    return [text + space if left else space + text for text, space in zip(texts, spaces, strict=True)]


def _on_the_point(texts: Sequence[str]) -> Sequence[str]:
    """Aligns scores under one another, whatever the length of the intervals after them."""
    if not any(map(_INTERVAL.search, texts)):
        return texts
    tails = [text.lstrip("+-.0123456789") for text in texts]
    heads = [text.removesuffix(tail) for text, tail in zip(texts, tails, strict=True)]
    return [head + tail for head, tail in zip(_padded(heads, False), _padded(tails, True), strict=True)]


def as_markdown(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    def bullets(texts: Sequence[str]) -> str:
        items = (_LIST_MARKER.sub(r"\1\\\2", _markdown(text).strip()) for text in texts)
        return "\n".join(f"- {item}" for item in items)

    parts = []
    for table in tables:
        header = [f"{table.group_of(index)} {name}".strip() for index, name in enumerate(table.header)]
        lines = [f"| {' | '.join(map(_markdown, row))} |" for row in (header, *table.shown_rows())]
        lines.insert(1, "|" + ":--|" * table.names + "--:|" * (len(header) - table.names))
        parts += [f"### {_markdown(table.title)}", "\n".join(lines), bullets(table.notes)]
    return "\n\n".join(filter(None, [*parts, bullets(notes)]))


def _markdown(text: str) -> str:
    # An underscore within a word and the brackets around an interval need no escaping.
    special = r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)|(?<=www)\."
    return re.sub(special, r"\\\g<0>", one_line(text))


def as_latex(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    def row(texts: Sequence[str]) -> str:
        return " & ".join(_styled(text, _latex, r"{\scriptsize ", "}") for text in texts) + r" \\"

    def paragraph(texts: Sequence[str]) -> list[str]:
        text = " ".join(map(_latex, texts))
        return [rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {text}}}"] if text else []

    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for table in tables:
        lines += [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{_latex(table.title)}}}\smallskip"]
        lines.append(r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%")
        columns = "l" * table.names + "r" * (len(table.header) - table.names)
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        if table.groups:
            headings, rules, start = [], "", 1
            for name, count in table.spans():
                headings.append(rf"\multicolumn{{{count}}}{{c}}{{{_latex(name)}}}")
                rules += rf"\cmidrule(lr){{{start}-{start + count - 1}}}" if name else ""
                start += count
            lines += [" & ".join(headings) + r" \\", rules]
        lines.append(row(table.header))
        for index, texts in enumerate(table.shown_rows()):
            if index == 0 or (table.blocks and texts[0]):
                lines.append(r"\midrule")
            lines.append(row(texts))
        # Notes go in every float, since each may land on a page of its own.
        lines += [r"\bottomrule", r"\end{tabular}}", *paragraph([*table.notes, *notes]), r"\end{table}"]
    return "\n".join(lines)


def _styled(text: str, escape: Callable[[str], str], opening: str, closing: str) -> str:
    """Escapes the text, and wraps any interval in `opening` and `closing`."""
    parts = enumerate(_INTERVAL.split(text))
    return "".join(
        f"{opening}{escape(part)}{closing}" if index % 2 else escape(part) for index, part in parts
    )


def _latex(text: str) -> str:
    escaped = re.sub(r"-(?=-)", "-{}", one_line(text).translate(_LATEX))
    escaped = re.sub(r"(?<![\w}])-(?=\d)", "$-$", escaped)
    # pdfLaTeX stops at a character that its fonts lack, so those beyond its Latin letters are spelled out.
    return re.sub(r"[^ -~À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]", lambda found: f"{{[}}U+{ord(found[0]):04X}{{]}}", escaped)


def as_html(tables: Sequence[Table], notes: Sequence[str] = ()) -> str:
    def text(value: str) -> str:
        return html.escape(one_line(value))

    def row(tag: str, values: Sequence[str], names: int, opening: str = "<tr>") -> str:
        kinds = [' class="name"'] * names + [""] * (len(values) - names)
        texts = (_styled(value, text, "<small>", "</small>") for value in values)
        cells = (f"<{tag}{kind}>{content}</{tag}>" for kind, content in zip(kinds, texts, strict=True))
        return f"{opening}{''.join(cells)}</tr>"

    def bullets(texts: Sequence[str]) -> list[str]:
        return ['<ul class="notes">', *(f"<li>{text(note)}</li>" for note in texts), "</ul>"] if texts else []

    lines = []
    for table in tables:
        lines += ['<div class="scroll"><table>', f"<caption>{text(table.title)}</caption>", "<thead>"]
        if table.groups:
            spans = (
                f'<th class="group" colspan="{count}">{text(name)}</th>' for name, count in table.spans()
            )
            lines.append(f"<tr>{''.join(spans)}</tr>")
        lines += [row("th", table.header, table.names), "</thead>", "<tbody>"]
        for values in table.shown_rows():
            opening = '<tr class="block">' if table.blocks and values[0] else "<tr>"
            lines.append(row("td", values, table.names, opening))
        lines += ["</tbody>", "</table></div>", *bullets(table.notes)]
    return "\n".join([*lines, *bullets(notes)])
