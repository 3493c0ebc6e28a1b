"""The page's HTML: one document with its style and script inside, which loads nothing from anywhere else."""

import base64
import hashlib
from collections.abc import Mapping

import jinja2

from evaluators.reports.formats import PAGE_FILES

_SCRIPTS = ("elements", "source", "address", "tables", "plots", "grid", "trace", "panes", "app")


def document(packed: Mapping[str, object] | None = None, plain_tables: str = "") -> str:
    """Without `packed` answers, the page asks its server. `plain_tables` is shown if scripts are off."""
    script = '"use strict";\n' + "\n".join(
        (PAGE_FILES / f"{name}.js").read_text("utf-8") for name in _SCRIPTS
    )
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # The policy allows only this script, plus a report's trace files or calls to the live page's server.
    sources = "; connect-src 'self'" if packed is None else " 'self' file:"
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGE_FILES), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return pages.get_template("page.html").render(
        script=script,
        policy=f"script-src 'sha256-{checksum}'{sources}",
        packed=packed,
        plain_tables=plain_tables,
    )
