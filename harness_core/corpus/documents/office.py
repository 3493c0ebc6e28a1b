"""Reads Word, Excel and PowerPoint files, with tables as tables."""

from harness_core.corpus.documents.converted import Converted, Unreadable
from harness_core.corpus.documents.pages import page_line
from harness_core.corpus.documents.plain import markup_as_text
from harness_core.corpus.documents.sheets import CALCULATE_IT, check_package, read_sheets
from harness_core.corpus.documents.tables import titled_table


def read_workbook(content: bytes) -> Converted:
    sheets = read_sheets(content)
    tables = [(sheet.name, titled_table(sheet.rows)) for sheet in sheets]
    text = "\n\n".join(f"# {name}\n\n{table}" for name, table in tables if table)
    if any(sheet.uncalculated for sheet in sheets):
        return Converted(text, f"formulas with no saved result are given as written. {CALCULATE_IT}")
    return Converted(text, "" if text else "no text")


def read_office(kind: str, content: bytes) -> Converted:
    """`kind` is the usual suffix, without its dot. A slide counts as a page."""
    import office_oxide

    if kind.endswith("x"):
        check_package(content)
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
