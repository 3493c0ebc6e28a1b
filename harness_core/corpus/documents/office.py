"""Reads Word, Excel and PowerPoint files, with tables as tables."""

import io
import re
import zipfile
import zlib

from harness_core.corpus.documents.converted import Converted, Unreadable
from harness_core.corpus.documents.pages import page_line
from harness_core.corpus.documents.plain import markup_as_text
from harness_core.corpus.documents.sheets import CALCULATE_IT, check_package, read_comments, read_sheets
from harness_core.corpus.documents.tables import titled_table

# The library runs the parts of an equation together, so that a half would read as 12.
_AROUND_A_PART = {
    b"num": ("(", ")/"),
    b"den": ("(", ")"),
    b"sup": ("^(", ")"),
    b"sub": ("_(", ")"),
    b"rad": ("√(", ")"),
    b"deg": ("root ", " of "),
    b"d": ("(", ")"),
}
_PART_OF_AN_EQUATION = re.compile(rb"<(/?)m:(%s)>" % b"|".join(_AROUND_A_PART))


def read_workbook(content: bytes) -> Converted:
    sheets = read_sheets(content)
    tables = [(sheet.name, titled_table(sheet.rows)) for sheet in sheets]
    tables.append(("Comments", "\n\n".join(read_comments(content))))
    text = "\n\n".join(f"# {name}\n\n{table}" for name, table in tables if table)
    if any(sheet.uncalculated for sheet in sheets):
        return Converted(text, f"formulas with no saved result are given as written. {CALCULATE_IT}")
    return Converted(text, "" if text else "no text")


def read_office(kind: str, content: bytes) -> Converted:
    """`kind` is the usual suffix, without its dot. A slide counts as a page."""
    import office_oxide

    if kind.endswith("x"):
        check_package(content)
        content = _with_equations_spelled_out(content)
    try:
        with office_oxide.Document.from_bytes(content, kind) as document:  # type: ignore[arg-type]
            html = document.to_html()
            slides = document.to_ir()["sections"] if kind == "pptx" else []
    except office_oxide.OfficeOxideError as error:
        raise Unreadable(f"it is damaged or has a password: {error}") from None
    # The HTML has a rule between slides, and leaves out the empty ones.
    numbers = [
        number for number, each in enumerate(slides, 1) if each.get("elements") or each.get("speaker_notes")
    ]
    if len(parts := html.split("<hr />")) == len(numbers):
        pages = zip(numbers, map(markup_as_text, parts), strict=True)
        text = "\n\n".join(f"{page_line(number)}\n\n{page}" for number, page in pages if page)
    else:
        text = markup_as_text(html)
    return Converted(text, "" if text else "no text")


def _with_equations_spelled_out(content: bytes) -> bytes:
    def marked(tag: re.Match[bytes]) -> bytes:
        run = f"<m:r><m:t>{_AROUND_A_PART[tag[2]][bool(tag[1])]}</m:t></m:r>".encode()
        return run + tag[0] if tag[1] else tag[0] + run

    with zipfile.ZipFile(io.BytesIO(content)) as package:
        try:
            parts = {
                name: package.read(name) for name in package.namelist() if name.endswith((".xml", ".rels"))
            }
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise Unreadable(f"it is damaged or has a password: {error}") from None
    if not any(map(_PART_OF_AN_EQUATION.search, parts.values())):
        return content
    with zipfile.ZipFile(rewritten := io.BytesIO(), "w") as package:
        for name, part in parts.items():
            package.writestr(name, _PART_OF_AN_EQUATION.sub(marked, part))
    return rewritten.getvalue()
