"""The values of `--format`: tables for readers, or records for programs."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from evaluators.reports.tables import Table, as_html, as_latex, as_markdown, as_text, one_line

PAGE_FILES = Path(__file__).with_name("page") / "static"
Records = Sequence[Mapping[str, Any]]


def render(form: str, records: Records, tables: Sequence[Table], notes: Sequence[str]) -> str:
    if form == "json":
        return orjson.dumps(records, option=orjson.OPT_INDENT_2).decode()
    if form == "csv":
        return _as_csv(records)
    forms = {"table": as_text, "md": as_markdown, "latex": as_latex, "html": _as_page}
    return forms[form](tables, notes)


def _as_page(tables: Sequence[Table], notes: Sequence[str]) -> str:
    style = (PAGE_FILES / "tables.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>harnessgrid</title>\n'
        f"<style>\n{style}</style>\n{as_html(tables, notes)}\n</html>"
    )


def _as_csv(records: Records) -> str:
    output = io.StringIO()
    header = list(dict.fromkeys(name for record in records for name in record))
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(map(_csv_value, header))
    writer.writerows([_csv_value(record.get(name)) for name in header] for record in records)
    return output.getvalue().removesuffix("\n")


def _csv_value(value: Any) -> Any:
    if isinstance(value, list | dict):
        value = orjson.dumps(value).decode() if value else ""
    if not isinstance(value, str):
        return value
    # Spreadsheets run cells that start like a formula. Many also start a new cell at a semicolon.
    return re.sub(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@])", "'", one_line(value))
